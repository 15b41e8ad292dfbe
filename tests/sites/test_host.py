"""A consortium's host: its invitation, its front desk and its relay."""

import json
import os
import shutil
import threading
from contextlib import ExitStack, suppress

import pytest

from bgfl.chain.connection import Connection
from bgfl.ipfs.endpoints import RELAYED, Endpoints
from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.cards import Card
from bgfl.keys.derivation import PeerKey
from bgfl.keys.identity import Identity
from bgfl.node.site_file import read_site_file
from bgfl.node.site_setup import adopt
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.publisher.reach import check_reach
from bgfl.services import front_desk
from bgfl.services.host_copy import HostCopy
from bgfl.services.invitations import HostClient
from bgfl.services.kubo import Kubo
from bgfl.services.site_kubo import SiteKubo
from tests.net.test_http import ask, echoing
from tests.sites.hosted import Hosted, eventually, typed


@pytest.fixture
def hosted(tmp_path, cli):
    consortium = Hosted(tmp_path)
    yield consortium
    consortium.close()


def test_a_site_answers_an_invitation_and_is_admitted_by_its_address(hosted):
    one, two = hosted.join("one"), hosted.join("two", "--host two.example.org")
    address, other = (key.address for key in hosted.keys.values())
    assert f"admitted: {address}, which calls itself one" in typed(hosted.home, "consortium members").stdout
    site, connection = read_site_file(one / "site.toml")
    assert (site.endpoint, site.datasets["default"].publishers, connection.swarm) == (RELAYED, (address,), {})
    assert read_site_file(two / "site.toml")[0].endpoint == "http://two.example.org:7000"

    hosted.admit("one", "two")
    typed(hosted.home, f"consortium admit {other.lower()} --role auditor")
    assert "Waiting" not in typed(hosted.home, "consortium members").stdout
    assert f"New member: {other}" in typed(one, f"join {hosted.invitation}").stdout
    assert [each["roles"] for each in json.loads(typed(one, "consortium members --json").stdout)][1] == ["auditor"]
    assert Connection.load(one / "consortium.json").ipfs == connection.ipfs
    assert hosted.client("one").identity.address == address
    with pytest.raises(InputError, match="has left no card here"):
        typed(hosted.home, f"consortium admit {Identity().address} --role node")
    with pytest.raises(InputError, match=r"site\.toml exists"):
        typed(one, f"join {hosted.invitation} --name other")
    with pytest.raises(InputError, match="another consortium's"):
        adopt(one / "consortium.json", connection.model_copy(update={"chain_id": 1}), one / "key.json")

    (empty := hosted.folder / "empty").mkdir()
    for line, cause in {
        f"{hosted.invitation[:-1]} --name a": "is it whole",
        f"{hosted.invitation[:-64]}{'0' * 64} --name a": "another certificate than its invitation pins",
        f"{hosted.invitation}": "say with --name",
        f"{hosted.invitation} --name a --dataset rows.csv": "takes NAME=FILE",
        f"{hosted.invitation} --name a --dataset rows=gone.csv": "does not exist",
        f"{hosted.invitation} --name a --dataset rows=../one/rows.csv --publisher one": "'one' is not an address",
        f"{hosted.invitation} --name a": "needs a password",
    }.items():
        with pytest.raises((InputError, UnavailableError), match=cause):
            typed(empty, f"join {line}")
    assert not any(empty.iterdir())


def test_the_front_desk_keeps_only_signed_cards_and_only_so_many(hosted, monkeypatch):
    desk, left = HostClient.invited_by(hosted.invitation), front_desk.LeftCards(hosted.home / "consortium.json")
    card = Card.of(Identity(), "one")
    for wrong, cause in (({"name": "two"}, "has been changed"), ({"signature": "0" * 5000}, "at most 4,096")):
        with pytest.raises(UnavailableError, match=cause):
            desk.leave_card(card.model_copy(update=wrong))
    assert not left.waiting()
    monkeypatch.setattr(front_desk, "MOST_WAITING", 3)
    for _ in range(5):
        left.add(Card.of(Identity(), "one"))
    assert len(left.waiting()) == 3


@pytest.mark.long
def test_closed_sites_reach_each_other_through_the_relay_whatever_restarts(hosted):
    hosted.join("one"), hosted.join("two")
    hosted.admit("one", "two")
    connection, (_first, second) = Connection.load(hosted.home / "consortium.json"), hosted.keys.values()
    with ExitStack() as stack:
        kubos = [SiteKubo(hosted.folder / name / "ipfs", key, lambda: connection) for name, key in hosted.keys.items()]
        here, there = (KuboClient(stack.enter_context(kubo).url) for kubo in kubos)
        calling, called = Endpoints(here, connection.relay), Endpoints(there, connection.relay)
        port = stack.enter_context(echoing())

        def echoes():
            calling.tunnels.refresh(), called.tunnels.refresh()
            called.tunnels.offer(second.address, "node", port)
            with suppress(OSError):
                return ask(calling.route(second.address, RELAYED), body := os.urandom(1 << 20)) == (200, body)

        def restart_host():
            hosted.stop_host()
            assert not echoes()
            hosted.start_host()

        for restart in (lambda: None, kubos[0].start, kubos[1].start, restart_host):
            restart()
            eventually(echoes)
            eventually(lambda: here.reaches(PeerKey(second).id))
            assert here.cat(there.add(content := os.urandom(3 << 20)), len(content), 60) == content
        relay = KuboClient(f"http://127.0.0.1:{(hosted.home / 'relay' / 'api').read_text().rpartition('/')[2]}")
        assert relay.stored_bytes() < 1 << 20

        typed(hosted.folder / "one", f"join {hosted.invitation}")
        chain = (client := hosted.client("one")).chain
        check_reach(chain, here, ())
        with Kubo(hosted.folder / "own") as own, pytest.raises(InputError, match="on no member's card"):
            check_reach(chain, KuboClient(own.url), ())
        dead = connection.relay.replace(f"/{hosted.ports[1]}/", f"/{port}/").replace(
            connection.relay[-65:], PeerKey(Identity()).id
        )
        chain.connection = connection.model_copy(update={"relay": dead})
        with pytest.raises(UnavailableError, match="cannot reach the relay"):
            check_reach(chain, here, ())
        chain.connection = connection.model_copy(update={"relay": None, "rpc": "https://chain.example.org"})
        with pytest.raises(InputError, match="no invited node could lead"):
            client.publish({})

        typed(hosted.home, "consortium revoke two")
        eventually(lambda: not echoes())


@pytest.mark.long
def test_a_host_is_restored_as_itself_with_the_founders_key_and_as_a_new_one_with_a_members(hosted):
    one, stopped = hosted.join("one"), threading.Event()
    hosted.admit("one")
    copy, journal = (
        HostCopy(one / "copy", lambda: Connection.load(one / "consortium.json")),
        hosted.home / "chain" / "journal",
    )
    (keeping := threading.Thread(target=copy.keep, args=(stopped,))).start()
    try:
        eventually(lambda: copy.latest() and copy.journal.read_bytes() == journal.read_bytes())
        shutil.copytree(one / "copy", earlier := hosted.folder / "earlier")
        hosted.join("late", "--host late.example.org")
        hosted.admit("late")
        eventually(lambda: len(copy.latest().swarm) == 2 and copy.journal.read_bytes() == journal.read_bytes())
        assert len(copy.with_newcomers().swarm) == 2 and not copy.with_newcomers().ipfs_peers
        first, longest = hosted.invitation, journal.read_bytes()
        swarm_key = (hosted.home / "relay" / "swarm.key").read_bytes()

        def restore(key):
            hosted.stop_host()
            shutil.rmtree(hosted.home)
            hosted.home.mkdir()
            with pytest.raises(InputError, match="neither the administrator's nor a member's"):
                hosted.host().restore(earlier, Identity())
            assert not any(hosted.home.iterdir())
            hosted.host().restore(earlier, key)
            hosted.host().set_up(key)
            hosted.start_host()
            assert (hosted.home / "relay" / "swarm.key").read_bytes() == swarm_key

        restore(hosted.admin)
        assert hosted.invitation == first
        eventually(lambda: [path.read_bytes() for path in (one / "copy").glob("journal.*")] == [longest])

        restore(hosted.keys["one"])
        assert hosted.invitation != first
        with pytest.raises(UnavailableError, match="another certificate"):
            HostClient.of(Connection.load(one / "consortium.json")).connection()
        typed(one, f"join {hosted.invitation}")
        assert [each.name for each in hosted.client("one").nodes()] == ["one"]
    finally:
        stopped.set()
        keeping.join()
