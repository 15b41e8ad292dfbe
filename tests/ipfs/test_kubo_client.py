import os
import random
import signal
import subprocess

import pytest
import urllib3

from bgfl.ipfs import unixfs
from bgfl.ipfs.kubo import KuboClient
from bgfl.protocol.cid import cid_from_hash, cid_to_hash
from bgfl.protocol.errors import InputError, ProtocolError, UnavailableError
from bgfl.protocol.limits import MIB
from bgfl.services.kubo import Kubo
from tests.testbed.support import isolated

ABSENT = cid_from_hash(bytes(32))
PATIENT = 60


@pytest.fixture(scope="module")
def kubo(tmp_path_factory):
    with Kubo(tmp_path_factory.mktemp("ipfs")) as kubo:
        yield kubo


@pytest.fixture
def client(kubo):
    return KuboClient(kubo.url)


def content(size, seed=0):
    return random.Random(f"{size} {seed}").randbytes(size)


@pytest.mark.parametrize("size", [0, 1, MIB, MIB + 1, 3 * MIB])
def test_content_reads_back_up_to_the_limit_under_a_cid_that_fits_the_chain(client, size):
    cid = client.add(content(size))
    assert cid_from_hash(cid_to_hash(cid)) == cid
    assert client.cat(cid, size, PATIENT) == content(size)


@pytest.mark.parametrize("size", [1, 120, 121, 122, 127, 128, 16_375, 16_384, MIB - 1, MIB, MIB + 1])
def test_content_gets_the_cid_that_ipfs_add_gives_it_and_is_pinned(kubo, client, size):
    cid, options = client.add(content(size)), f"cid-version=1&raw-leaves=false&chunker=size-{MIB}&only-hash=true"
    added = urllib3.request("POST", f"{kubo.url}/api/v0/add?{options}", fields={"file": ("", content(size))})
    assert added.json()["Hash"] == cid == unixfs.cid_of(content(size))
    assert urllib3.request("POST", f"{kubo.url}/api/v0/pin/ls?type=recursive&arg={cid}").status == 200


@pytest.mark.parametrize("size", [3 * MIB, 3 * MIB + 1, 9 * MIB + 5])
def test_the_cid_of_a_file_with_several_levels_of_links_is_worked_out_as_kubo_does(kubo, monkeypatch, size):
    monkeypatch.setattr(unixfs, "MOST_LINKS", 3)
    options = f"cid-version=1&raw-leaves=false&chunker=size-{MIB}&max-file-links=3&only-hash=true"
    added = urllib3.request("POST", f"{kubo.url}/api/v0/add?{options}", fields={"file": ("", content(size))})
    assert added.json()["Hash"] == unixfs.cid_of(content(size))


def test_a_file_is_sent_again_only_once_its_pin_is_gone(client, monkeypatch):
    data, sent, add = content(2 * MIB, seed=1), [], client.add
    monkeypatch.setattr(client, "add", lambda data: sent.append(data) or add(data))
    cid = client.add_if_absent(data)
    assert (client.add_if_absent(data), len(sent)) == (cid, 1)
    client.unpin(cid)
    assert (client.add_if_absent(data), len(sent)) == (cid, 2) and client.has_pinned([cid])


def test_prefetching_says_which_files_came(client):
    cid = client.add(content(10))
    assert client.prefetch([ABSENT, cid]) == [cid]


@pytest.mark.parametrize("limit", [0, MIB, 3 * MIB - 1])
def test_oversized_content_is_a_protocol_error(client, limit):
    with pytest.raises(ProtocolError, match=f"larger than the limit of {limit:,} bytes"):
        client.cat(client.add(content(3 * MIB)), limit, PATIENT)


def test_absent_content_is_unavailable_within_the_time_limit(client):
    with pytest.raises(UnavailableError, match=f"could not cat {ABSENT}"):
        client.cat(ABSENT, MIB, 0.1)
    with pytest.raises(UnavailableError, match=f"could not pin/add {ABSENT}"):
        client.pin(ABSENT, 0.1)


@pytest.mark.parametrize("size", [1000, 3 * MIB])
@pytest.mark.parametrize("harm", ["changed", "lost"])
def test_a_harmed_block_never_gives_wrong_or_short_content(kubo, client, size, harm):
    data = content(size, harm)
    cid = client.add(data)
    (block,) = (path for path in kubo.repo.glob("blocks/*/*.data") if data[-100:] in path.read_bytes())
    if harm == "lost":
        block.unlink()
    else:
        block.write_bytes(block.read_bytes().replace(data[-100:], bytes(100)))
    try:
        with pytest.raises(UnavailableError, match=cid):
            client.cat(cid, size, 0.3)
    finally:
        block.unlink(missing_ok=True)


def test_only_a_cid_is_ever_asked_for(client):
    cid = client.add(b"content")
    for name in f"/ipfs/{cid}", f"{cid}/..", f"{cid}&length=9", cid.upper(), "":
        with pytest.raises(ProtocolError, match="is not a CID"):
            client.cat(name, MIB, PATIENT)


def test_only_unpinned_content_is_collected(tmp_path):
    with Kubo(tmp_path) as kubo:
        client = KuboClient(kubo.url)
        kept, dropped = client.add(b"kept"), client.add(b"dropped")
        client.unpin(dropped)
        client.unpin(dropped)
        client.unpin(again := client.add(b"again"))
        client.pin([kept, again], PATIENT)
        client.collect_garbage()
        assert [client.cat(cid, 5, PATIENT) for cid in (kept, again)] == [b"kept", b"again"]
        with pytest.raises(UnavailableError):
            client.cat(dropped, 7, 0.1)


def test_a_paused_kubo_is_unavailable_and_the_client_recovers(kubo, client):
    cid = client.add(b"content")
    os.kill(kubo.pid, signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, kubo.pid, os.WSTOPPED)
        with pytest.raises(UnavailableError, match="timed out"):
            client.cat(cid, 7, 0.01)
    finally:
        os.kill(kubo.pid, signal.SIGCONT)
    assert client.cat(cid, 7, PATIENT) == b"content"


def test_a_malformed_address_is_refused():
    with pytest.raises(InputError, match="not the address of an IPFS node"):
        KuboClient("/ip4/127.0.0.1/tcp/5001")


@isolated
def test_a_full_disk_and_a_stopped_kubo_are_named(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path], check=True)
    with Kubo(tmp_path) as kubo:
        client = KuboClient(kubo.url)
        cid = client.add(b"kept")
        with pytest.raises(UnavailableError, match=r"disk full|no space left"):
            client.add(content(3 * MIB))
        assert client.cat(cid, 4, PATIENT) == b"kept"
    with pytest.raises(UnavailableError, match="is Kubo running"):
        client.cat(cid, 4, PATIENT)
