"""The chain client on an Anvil that charges for gas, behind a proxy with other networks' habits."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from eth_account import Account

from bgfl.audit.auditing import audit
from bgfl.chain import clock, sender, transactions
from bgfl.chain.abi import RevertError
from bgfl.chain.client import Admission, Chain
from bgfl.chain.deploy import deploy
from bgfl.chain.rpc import Rpc, RpcError
from bgfl.chain.state import GROUPING_SECONDS, Role, State
from bgfl.client.client import Client
from bgfl.data.sources import source_from_arrays
from bgfl.keys.identity import Identity
from bgfl.node.site import Dataset, Site
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.trust import CodeTrust
from bgfl.services.kubo import Kubo
from bgfl.testbed.forking import warm_up
from bgfl.testbed.nodes import NodeProcess
from tests.chain.habits import GWEI, HABITS, TOKEN, habitual
from tests.harness import SMALL, blobs
from tests.testbed.other_chains import bare_anvil

ADMIN, COIN = Identity(), 10**18


@pytest.fixture(scope="module")
def founded(tmp_path_factory):
    with bare_anvil(tmp_path_factory.mktemp("anvil"), ADMIN.address, block_time=None, base_fee=GWEI) as url:
        yield deploy(url, ADMIN)


@pytest.fixture
def proxy(founded, monkeypatch):
    monkeypatch.setattr(sender, "_STUCK_SECONDS", 0.5)
    monkeypatch.setattr(sender, "_STUCK_BLOCKS", 0)
    with habitual(founded.rpc) as proxy:
        proxy.connection = founded.model_copy(update={"rpc": proxy.url})
        yield proxy


def admission(identity, role=Role.NODE):
    return Admission.of(identity, role, identity.address)


def sent_by(proxy, identity):
    return int(proxy.anvil("eth_getTransactionCount", identity.address, "latest")["result"], 16)


def balance(proxy, identity):
    return int(proxy.anvil("eth_getBalance", identity.address, "latest")["result"], 16)


def funded(proxy, role=Role.NODE):
    Chain(proxy.connection, ADMIN).admit([admission(identity := Identity(), role)], 10 * COIN)
    return identity


@pytest.mark.parametrize("habits", [*([habit] for habit in HABITS), list(HABITS)], ids=[*HABITS, "all"])
def test_each_transaction_happens_once_and_every_event_is_read(founded, proxy, habits):
    proxy.habits, before, members = set(habits), sent_by(proxy, ADMIN), [Identity() for _ in range(6)]
    admin = Chain(proxy.connection, ADMIN)
    admin.admit([*map(admission, members)], 10 * COIN)
    assert [balance(proxy, member) for member in members] == [10 * COIN] * 6
    for member in members[:3]:
        Chain(proxy.connection, member).announce(f"http://{member.address}")
    with pytest.raises(RevertError, match="only the consortium's administrator"):
        Chain(proxy.connection, members[0]).revoke(members[1].address)

    assert [sent_by(proxy, each) for each in (ADMIN, *members[:3])] == [before + 1, 1, 1, 1]
    assert admin.reader.refresh() == Chain(founded).reader.refresh()
    assert admin.reader.state.members[members[2].address].endpoint == f"http://{members[2].address}"
    assert all(proxy.shown[habit] for habit in habits)


def test_the_price_does_not_feed_on_itself(proxy):
    node, proxy.habits = funded(proxy), {"oracle"}
    for _ in range(13):
        Chain(proxy.connection, node).announce("")
    assert all(7 * GWEI < price <= 8 * GWEI for price in proxy.paid)


def test_a_call_that_was_given_up_and_is_repeated_happens_once(proxy, monkeypatch):
    node = funded(proxy)
    chain, proxy.habits = Chain(proxy.connection, node), {"slow"}
    with monkeypatch.context() as patched, pytest.raises(UnavailableError, match="may yet get there"):
        patched.setattr(sender, "_PATIENCE_SECONDS", 0)
        chain.announce("http://once")
    while not sent_by(proxy, node):
        time.sleep(0.01)
    chain.announce("http://once")
    assert sent_by(proxy, node) == 1


def test_processes_that_share_a_key_each_get_their_transactions_in_once(proxy):
    proxy.habits, members = {"null receipts"}, [Identity() for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda member: Chain(proxy.connection, ADMIN).admit([admission(member)], COIN), members))
    assert [balance(proxy, member) for member in members] == [COIN] * 4


def test_a_lack_of_funds_is_named(proxy):
    Chain(proxy.connection, ADMIN).admit([admission(poor := Identity())], 0)
    with pytest.raises(RpcError, match=r"(?i)insufficient funds"):
        Chain(proxy.connection, poor).announce("")


def test_a_token_opens_the_endpoint_and_no_message_shows_a_secret(proxy, monkeypatch):
    proxy.habits, host = {"password"}, proxy.url.rpartition("@")[2]
    with pytest.raises(UnavailableError, match=r"HTTP 401.*BGFL_RPC_TOKEN") as refused:
        Rpc(f"http://user:secret@{host}/secret").call("eth_chainId")
    assert "secret" not in str(refused.value)
    monkeypatch.setenv("BGFL_RPC_TOKEN", TOKEN)
    assert Rpc(f"http://{host}").number("eth_chainId") == proxy.connection.chain_id


@pytest.mark.parametrize(
    "fees",
    [
        {"gasPrice": 9 * GWEI},
        {"gasPrice": 9 * GWEI, "accessList": [{"address": ADMIN.address, "storageKeys": [f"0x{1:064x}"]}]},
        {"maxFeePerGas": 9 * GWEI, "maxPriorityFeePerGas": 0},
    ],
    ids=["legacy", "EIP-2930", "EIP-1559"],
)
def test_a_fetched_transaction_proves_its_own_signer_and_contents(proxy, monkeypatch, fees):
    node, rpc = funded(proxy), Rpc(proxy.url)
    fields = {"chainId": proxy.connection.chain_id, "nonce": 0, "gas": 99_000, "to": ADMIN.address, "data": b"\0a"}
    raw = Account.sign_transaction(fields | fees, node.secret).raw_transaction.to_0x_hex()
    sent = rpc.call("eth_sendRawTransactionSync", raw)["transactionHash"]
    told = rpc.call("eth_getTransactionByHash", sent) | {"from": ADMIN.address}
    monkeypatch.setattr(rpc, "call", lambda *_: told)
    found = transactions.fetch(rpc, sent)
    assert (found.sender, found.to, found.data, found.chain_id) == (
        node.address,
        ADMIN.address,
        b"\0a",
        fields["chainId"],
    )
    told["input"] = "0x00"
    with pytest.raises(ProtocolError, match="another transaction's fields"):
        transactions.fetch(rpc, sent)


def test_deadlines_allow_for_the_block_time_and_pass_on_a_chain_that_makes_no_empty_blocks(tmp_path):
    began = int(time.time()) - 10 * GROUPING_SECONDS - 3600
    with (
        bare_anvil(tmp_path, ADMIN.address, block_time=None, began=began) as url,
        habitual(url, ["still clock"]) as proxy,
        Kubo(tmp_path / "ipfs") as kubo,
    ):
        proxy.anvil("anvil_setBlockTimestampInterval", 12)
        proxy.connection = deploy(proxy.url, ADMIN)
        client = Client(proxy.connection, key=funded(proxy, Role.PUBLISHER), ipfs=kubo.url)
        validation = source_from_arrays(*blobs()).write(tmp_path / "validation")
        number = client.open(client.draft(TaskSettings().changed(SMALL | {"vote.deadline": 5}), validation))
        task, node = client.reader.refresh().task(number), Chain(proxy.connection, funded(proxy))
        assert clock.block_seconds(node.rpc) == 12 and task.rules.vote_seconds == 48

        proxy.anvil("anvil_removeBlockTimestampInterval")
        proxy.anvil("evm_setTime", int(time.time()))
        node.abandon(number)
        assert client.reader.refresh().task(number).state == State.FAILED
        assert sent_by(proxy, node.identity) == 2  # the first moved the clock


@pytest.mark.long
@pytest.mark.timeout(600)
def test_twenty_nodes_finish_a_task_through_every_habit_at_once(tmp_path):
    warm_up()
    publisher, nodes = Identity(), [Identity() for _ in range(20)]
    with (
        bare_anvil(tmp_path, ADMIN.address, block_time=None, base_fee=GWEI) as url,
        habitual(url, HABITS) as proxy,
        Kubo(tmp_path / "ipfs") as kubo,
        ExitStack() as stops,
    ):
        connection = deploy(proxy.url, ADMIN)
        Chain(connection, ADMIN).admit([admission(publisher, Role.PUBLISHER), *map(admission, nodes)], 10 * COIN)
        assert (sent_by(proxy, ADMIN), balance(proxy, publisher)) == (4, 10 * COIN)
        for seed, identity in enumerate(nodes):
            path = source_from_arrays(*blobs(seed=seed)).write(tmp_path / f"{seed}")
            rows = Dataset(path=path, publishers=("*",), open_updates=True)
            site = Site(folder=tmp_path / f"{seed}", ipfs=kubo.url, datasets={"default": rows}, position=(seed, 0))
            node = NodeProcess(f"{seed}", identity, site, connection, tmp_path / f"{seed}.log")
            stops.callback(node.stop)
            node.start()
        client = Client(connection, key=publisher, ipfs=kubo.url)
        settings = {"groups.count": 4, "selection.min_nodes": 20, "selection.window": 120, "selection.latency": 60}
        validation = source_from_arrays(*blobs(seed=99)).write(tmp_path / "validation")
        status = client.wait(client.publish(TaskSettings().changed(SMALL | settings), validation))

        assert (status.state, status.nodes) == ("finished", 20) and status.best_score > 0.7
        assert (len(client.tasks()), sent_by(proxy, publisher)) == (1, 2)  # one to publish, and one to group
        assert audit(connection, 1, client.store, CodeTrust()).passed
        assert all(9 * COIN < balance(proxy, node) < 10 * COIN for node in nodes) and max(proxy.paid) < 16 * GWEI
        assert {habit for habit in HABITS if not proxy.shown[habit]} <= {"wrapped reverts"}
