"""`bgfl consortium`, on the bundled chain and on networks that a consortium brings."""

import json
from contextlib import ExitStack

import pytest
from web3 import Web3

from bgfl.audit.auditing import audit
from bgfl.chain.connection import Connection
from bgfl.chain.deploy import deploy
from bgfl.chain.membership import swarm_key
from bgfl.chain.sender import Sender
from bgfl.client.client import Client
from bgfl.data.sources import source_from_arrays
from bgfl.node.site import Dataset, Site
from bgfl.protocol.errors import InputError
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.trust import CodeTrust
from bgfl.services.gateway import LocalChain
from bgfl.services.kubo import Kubo
from bgfl.testbed.forking import warm_up
from bgfl.testbed.nodes import NodeProcess
from tests.harness import SMALL, blobs
from tests.testbed.other_chains import bare_anvil, bare_ganache


@pytest.fixture
def founded(cli, newcomer, tmp_path):
    with LocalChain(tmp_path / "chain", newcomer("admin").address) as chain:
        cli(f"consortium deploy --rpc {chain.url} --key admin.json")
        yield tmp_path / "consortium.json"


def roles(cli):
    return {each["name"]: each["roles"] for each in json.loads(cli("consortium members --json"))}


def test_members_come_and_go_on_the_chain_and_in_the_swarm(founded, cli, newcomer):
    one, two, outsider = newcomer("one", "192.0.2.1"), newcomer("two"), newcomer("outsider")
    cli("consortium admit one.card.json two.card.json --role node --key admin.json")
    cli("consortium admit two.card.json --role publisher --role auditor --key admin.json")
    assert roles(cli) == {"one": ["node"], "two": ["publisher", "auditor"]}
    connection = Connection.load(founded)
    assert swarm_key(connection, one) == swarm_key(connection, two)
    assert swarm_key(connection, one).hex() not in founded.read_text()
    assert [peer.partition("/p2p")[0] for peer in connection.ipfs_peers] == ["/ip4/192.0.2.1/tcp/4001"]
    with pytest.raises(InputError, match="does not list"):
        swarm_key(connection, outsider)

    assert "ipfs config --json Bootstrap '[]'\n" in cli("consortium swarm-key swarm.key --key one.json")
    written = founded.with_name("swarm.key")
    assert written.read_text().endswith(swarm_key(connection, one).hex()) and written.stat().st_mode & 0o077 == 0

    cli("consortium revoke one --key admin.json")
    assert roles(cli)["one"] == [] and list(Connection.load(founded).swarm) == [two.address]


def test_a_refused_command_changes_nothing(founded, cli, newcomer):
    newcomer("one"), newcomer("two")
    cli("consortium admit one.card.json --role node --key admin.json")
    cli("keys card two.json --name one")
    before = founded.read_bytes()
    for line, cause in {
        "admit one.card.json --role publisher --key one.json": "only the administrator",
        "admit two.card.json --role node --key admin.json": "the name 'one' belongs to",
        "admit two.json --role node --key admin.json": "is not a card",
        "revoke one --key two.json": "only the administrator",
        "revoke three --key admin.json": "no member has the name",
        "deploy --rpc http://127.0.0.1 --key admin.json": "consortium.json exists",
        "connection mine.json --rpc chain:8545": "not an http or https URL",
        "swarm-key one.card.json --key one.json": "one.card.json exists",
        "chain --folder elsewhere": "there is no chain in",
    }.items():
        with pytest.raises(InputError, match=cause):
            cli(f"consortium {line}")
    assert founded.read_bytes() == before and roles(cli) == {"one": ["node"]}


def test_a_sites_own_copy_names_its_key_and_kubo(founded, cli, tmp_path):
    cli("consortium connection site/mine.json --key admin.json --ipfs http://127.0.0.1:5002")
    copy = Connection.load(tmp_path / "site" / "mine.json")
    assert (copy.key, copy.ipfs) == (tmp_path / "admin.json", "http://127.0.0.1:5002")


def test_an_interrupted_founding_carries_on_where_it_stopped(newcomer, tmp_path, monkeypatch):
    admin, send = newcomer("admin"), Sender.send

    def send_and_die(*arguments):
        send(*arguments)
        raise KeyboardInterrupt

    with LocalChain(tmp_path / "chain", admin.address) as chain:
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(Sender, "send", send_and_die)
            deploy(chain.url, admin, founding=True)
        connection, eth = deploy(chain.url, admin, founding=True), Web3(Web3.HTTPProvider(chain.url)).eth
        assert eth.get_transaction_count(admin.address) == 3
        assert all(map(eth.get_code, (connection.consortium, connection.release, connection.aggregation)))


@pytest.mark.parametrize("network", ["Ganache", pytest.param("Anvil with 1 s blocks", marks=pytest.mark.long)])
def test_a_task_finishes_on_a_network_of_ones_own(network, cli, newcomer, tmp_path):
    warm_up()
    admin, publisher, nodes = newcomer("admin"), newcomer("publisher"), {name: newcomer(name) for name in "abc"}
    chain = bare_ganache(tmp_path, admin.secret) if network == "Ganache" else bare_anvil(tmp_path, admin.address, 1)
    with chain as url, Kubo(tmp_path / "ipfs") as kubo, ExitStack() as stops:
        cli(f"consortium deploy --rpc {url} --key admin.json")
        if network == "Ganache":
            with pytest.raises(InputError, match="charges for gas"):
                cli("consortium admit a.card.json --role node --key admin.json")
        cli("consortium admit publisher.card.json --role publisher --funds 2.5 --key admin.json")
        cli("consortium admit a.card.json b.card.json c.card.json --role node --funds 2.5 --key admin.json")
        assert Web3(Web3.HTTPProvider(url)).eth.get_balance(publisher.address) == 25 * 10**17

        client = Client("consortium.json", key=publisher, ipfs=kubo.url)
        for seed, (name, identity) in enumerate(nodes.items()):
            rows = Dataset(path=source_from_arrays(*blobs(seed=seed)).write(tmp_path / name), publishers=("*",))
            site = Site(folder=tmp_path / name, ipfs=kubo.url, datasets={"default": rows})
            node = NodeProcess(name, identity, site, client.connection, tmp_path / f"{name}.log")
            stops.callback(node.stop)
            node.start()
        validation = source_from_arrays(*blobs(seed=9)).write(tmp_path / "validation")
        status = client.wait(client.publish(TaskSettings().changed(SMALL | {"stop.rounds": 2}), validation))

        assert (status.state, status.nodes, status.versions) == ("finished", 3, 2) and status.best_score > 0.7
        assert audit(client.connection, 1, client.store, CodeTrust()).passed
