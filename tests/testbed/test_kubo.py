import os
import signal
import socket
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
import urllib3

from bgfl.ipfs.kubo import KuboClient
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.services.kubo import PRIVATE_SETTINGS, Kubo, connect_all
from tests.testbed.support import isolated, own_address

KEY = bytes(range(32))
PATIENT = 60


def attempts_to_leave():
    """In a namespace with loopback alone, every dial finds no route, and every name lookup does too or sends UDP."""
    rows = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    tables = {
        names[0]: dict(zip(names, values, strict=True)) for names, values in zip(rows[::2], rows[1::2], strict=True)
    }
    return int(tables["Ip:"]["OutNoRoutes"]), int(tables["Udp:"]["OutDatagrams"])


@isolated
def test_kubo_dials_nothing_but_its_peers(tmp_path):
    with Kubo(tmp_path / "a", KEY) as a, Kubo(tmp_path / "b", KEY) as b, Kubo(tmp_path / "keyless") as keyless:
        connect_all([a, b])
        assert KuboClient(b.url).cat(KuboClient(a.url).add(b"model"), 5, PATIENT) == b"model"
        for node in a, keyless:
            with pytest.raises(UnavailableError):
                KuboClient(node.url).cat(cid_from_hash(bytes(32)), 5, 1.2)  # past Bitswap's wait before it searches
            sockets = psutil.Process(node.pid).net_connections("inet")
            assert {(each.laddr.ip, each.type) for each in sockets} == {("127.0.0.1", socket.SOCK_STREAM)}
    assert attempts_to_leave() == (0, 0)

    with socket.socket(type=socket.SOCK_DGRAM) as own:  # shows that both counters work
        with own_address() as address:
            own.bind((address, 0))
            own.sendto(b"", own.getsockname())
        with socket.socket(type=socket.SOCK_DGRAM) as other, pytest.raises(OSError, match="unreachable"):
            other.connect(own.getsockname())
    assert attempts_to_leave() == (1, 1)


def test_a_pin_outlives_its_source_and_a_killed_node_rejoins_with_its_store(tmp_path):
    with Kubo(tmp_path / "a", KEY) as a, Kubo(tmp_path / "b", KEY) as b:
        connect_all([a, b])
        at_a, at_b = KuboClient(a.url), KuboClient(b.url)
        first = at_a.add(b"first")
        at_b.pin(first, PATIENT)
        os.kill(a.pid, signal.SIGKILL)
        at_b.collect_garbage()
        assert at_b.cat(first, 5, PATIENT) == b"first"

        peer = a.peer
        a.start()
        assert a.peer == peer
        assert at_a.cat(at_b.add(b"second"), 6, PATIENT) == b"second"
        b.stop()
        assert at_a.cat(first, 5, PATIENT) == b"first"


def test_prefetching_brings_what_a_peer_has_and_passes_over_what_nobody_has(tmp_path, monkeypatch):
    monkeypatch.setattr("bgfl.ipfs.kubo._PREFETCH_SECONDS", 3)
    with Kubo(tmp_path / "a", KEY) as a, Kubo(tmp_path / "b", KEY) as b:
        connect_all([a, b])
        at_a, at_b = KuboClient(a.url), KuboClient(b.url)
        cids = [at_a.add(bytes([number])) for number in range(5)]
        at_b.cat(at_a.add(b"connected"), 9, PATIENT)
        at_b.prefetch([cid_from_hash(bytes(32)), *cids])
        a.stop()
        assert [at_b.cat(cid, 1, 1) for cid in cids] == [bytes([number]) for number in range(5)]
        assert not at_b.has_pinned(cids[:1])


def test_neither_another_swarm_nor_a_web_page_is_let_in(tmp_path):
    with Kubo(tmp_path / "member", KEY) as member, Kubo(tmp_path / "outsider", bytes(32)) as outsider:
        with pytest.raises(UnavailableError):
            KuboClient(outsider.url).connect(member.peer, 0.5)
        peers = f"{member.url}/api/v0/swarm/peers"
        assert not urllib3.request("POST", peers).json()["Peers"]
        assert urllib3.request("POST", peers, headers={"Origin": "null"}).status == 403
        assert all((member.repo / name).stat().st_mode & 0o077 == 0 for name in ["config", "swarm.key"])


def test_an_open_swarm_or_a_short_key_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs a swarm key"):
        Kubo(tmp_path, swarm_host="0.0.0.0")
    with pytest.raises(InputError, match="32 bytes, not 5"):
        Kubo(tmp_path, b"short")


def test_an_interrupted_first_start_is_repeated_and_a_damaged_store_is_named(tmp_path):
    (tmp_path / "draft" / "blocks").mkdir(parents=True)
    with Kubo(tmp_path) as kubo:
        assert KuboClient(kubo.url).add(b"content")
    (tmp_path / "config").write_text("{")
    with pytest.raises(UnavailableError, match="config is damaged"):
        kubo.start()


def test_a_restarted_kubo_is_given_its_peers_again(tmp_path, monkeypatch):
    monkeypatch.setattr("bgfl.ipfs.kubo._PEERS_KEPT_SECONDS", 0)
    monkeypatch.setattr("bgfl.ipfs.kubo._DIAL_SECONDS", PATIENT)
    with Kubo(tmp_path / "own", KEY) as own, Kubo(tmp_path / "other", KEY) as other:
        here, there = KuboClient(own.url, [other.peer]), KuboClient(other.url)
        assert here.cat(there.add(b"before"), 6, PATIENT) == b"before"
        own.stop()
        own.start()
        assert here.cat(there.add(b"after"), 5, PATIENT) == b"after"


@isolated
def test_nothing_is_stored_in_a_kubo_that_is_not_private(tmp_path):
    """Each is started in a namespace that has no way out."""
    with own_address() as address:
        with Kubo(tmp_path / "private", KEY, swarm_host=address) as kubo:
            cid, stranger = KuboClient(kubo.url).add(b"specification"), kubo.peer
        faults = {
            "Routing.Type is dht": {"Routing.Type": "dht"},
            "Bootstrap list is not empty": {"Bootstrap": [stranger]},
            "has no swarm key": {},
        }
        for fault, settings in faults.items():
            kubo = Kubo(tmp_path / fault, KEY, swarm_host=address)
            kubo._swarm_key = KEY if settings else None
            with patch.dict(PRIVATE_SETTINGS, settings), kubo:
                with pytest.raises(InputError, match=f"is not private: it.* {fault}"):
                    KuboClient(kubo.url).add(b"specification")
                assert urllib3.request("POST", f"{kubo.url}/api/v0/block/stat?offline=true&arg={cid}").status != 200
