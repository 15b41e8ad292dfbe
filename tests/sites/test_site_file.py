"""The file that `bgfl node` reads."""

import pytest

from bgfl.chain.connection import Connection
from bgfl.node.site_file import read_site_file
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
