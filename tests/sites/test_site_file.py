"""The file that `bgfl node` reads."""

import os

import pytest

from bgfl.chain.connection import Connection
from bgfl.node.site_file import read_site_file
from bgfl.node.site_setup import approve_code
from bgfl.node.site_watch import SiteWatch
from bgfl.protocol.errors import InputError

DATASET = 'datasets.rows = {path = "rows.csv", publishers = ["*"]}'
CLOSED = 'endpoint = ""'


@pytest.fixture
def read(tmp_path):
    def read(*lines, rpc="https://chain.example.org"):
        addresses = dict.fromkeys(("consortium", "release", "aggregation"), "0x" + "1" * 40)
        connection = Connection(rpc=rpc, chain_id=1, first_block=0, ipfs="http://127.0.0.1:5002", **addresses)
        connection.save(tmp_path / "consortium.json")
        (tmp_path / "rows.csv").touch()
        (tmp_path / "site.toml").write_text("\n".join(['key = "key.json"', *lines]))
        return read_site_file(tmp_path / "site.toml")[0]

    return read


def test_files_are_found_beside_it(read, tmp_path):
    site = read(DATASET, CLOSED)
    assert (site.key, site.folder) == (tmp_path / "key.json", tmp_path / "node")
    assert site.datasets["rows"].path == tmp_path / "rows.csv"
    assert site.ipfs == "http://127.0.0.1:5002"


def test_a_sites_devices_may_hold_its_rows(read, tmp_path):
    site = read(CLOSED, 'datasets.rows.publishers = ["*"]', 'devices = {key = "edge.key", names = ["press"]}')
    assert (site.datasets["rows"].path, site.devices.key) == (None, tmp_path / "edge.key")


def test_loopback_is_enough_where_the_chain_is_on_this_machine(read):
    assert read(DATASET, rpc="http://127.0.0.1:8545").endpoint is None


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([CLOSED], "offers no data"),
        ([DATASET], "cannot reach a node at 127.0.0.1"),
        ([DATASET, 'host = "0.0.0.0"'], "cannot reach a node at 0.0.0.0"),
        ([DATASET, 'endpoint = "site:7000"'], "is not a URL"),
        ([DATASET, 'endpoint = "http://site:7000/path"'], "a host and a port alone"),
        ([DATASET, 'endpoint = "http://site:7000"'], "needs a port"),
        ([DATASET, "endpont = 1"], "nearest valid one is 'endpoint'"),
        ([DATASET.replace("rows.csv", "gone.csv"), CLOSED], "gone.csv, which does not exist"),
        ([DATASET.replace("*", "beta"), CLOSED], "'beta' is not an address"),
        (['datasets.rows.path = "rows.csv"', CLOSED], "publishers: Field required"),
    ],
)
def test_a_mistake_is_named_before_the_node_starts(read, lines, cause):
    with pytest.raises(InputError, match=cause):
        read(*lines)


def test_a_running_site_takes_a_saved_change_and_outlasts_a_mistake(read, tmp_path, caplog):
    path = tmp_path / "site.toml"
    watch, first = SiteWatch(path, read(DATASET, CLOSED)), path.read_text()

    def saved(text, when):
        path.write_text(text)
        os.utime(path, (when, when))
        return watch.current()

    assert set(saved(f"{first}\n{DATASET.replace('.rows', '.more')}", 1).datasets) == {"rows", "more"}
    assert set(saved(f"{first}\n[", 2).datasets) == {"rows", "more"} and "from before still apply" in caplog.text
    assert saved(f"{first}\nport = 7000", 3).port == 0 and "a change of port takes a restart" in caplog.text


@pytest.mark.parametrize("trust", ["", 'trust.code = ["aa"]', "trust = {publishers = []}", "[trust]\ncode = []"])
def test_an_approval_is_added_however_the_file_is_laid_out(read, tmp_path, trust):
    before = read("# ours", DATASET, CLOSED, trust)
    approve_code(path := tmp_path / "site.toml", "bb")
    after = read_site_file(path)[0]
    assert after.trust.code == (*before.trust.code, "bb") and after.datasets == before.datasets
    assert "# ours" in path.read_text()
