"""What the gateway lets through, on a real Anvil."""

import json
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import urllib3
from hypothesis import given
from hypothesis import strategies as st

from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.services.certificates import make_self_signed
from bgfl.services.gateway import LocalChain
from bgfl.services.sequencer import errors
from bgfl.services.sequencer.rpc import BATCH_LIMIT, METHODS, REQUEST_LIMIT
from tests.patience import PATIENCE
from tests.testbed.support import (
    ADMIN,
    MEMBER,
    OUTSIDER,
    Account,
    RefusedError,
    Rpc,
    admission,
    found_consortium,
    isolated,
    own_address,
)

NOT_OFFERED = [
    *["anvil_setStorageAt", "anvil_impersonateAccount", "anvil_reset", "anvil_rollback", "hardhat_setBalance"],
    *["evm_mine", "evm_revert", "evm_setTime", "debug_traceCall", "txpool_content", "eth_accounts", "eth_sign"],
    *["eth_sendTransaction", "eth_sendUnsignedTransaction", "eth_subscribe", "eth_newFilter"],
    *["ETH_CHAINID", "eth_chainId ", "eth_chainId\0", 'eth_chainId","method":"evm_mine', ""],
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text('{}[]"\\\n\ud800x0') | st.just("latest"),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["fromBlock", "gas", "to", "data", "}"]), inner),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    with LocalChain(tmp_path_factory.mktemp("chain"), ADMIN.address) as chain:
        yield chain


@pytest.fixture(scope="module")
def rpc(chain):
    return Rpc(chain.url)


@pytest.fixture(scope="module")
def registry(rpc):
    return found_consortium(rpc)


def request(method, *params, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def status_of(chain, head):
    with socket.create_connection(("127.0.0.1", chain.port), timeout=PATIENCE) as connection:
        connection.sendall(head.encode())
        return int(connection.recv(12)[-3:])


def test_only_listed_methods_pass_alone_or_in_a_batch(rpc, registry):
    before = rpc.history()
    batch = [request(method, id=at) for at, method in enumerate(["eth_chainId", *NOT_OFFERED])]
    for answers in rpc.post(batch), [rpc.post(each) for each in batch]:
        assert [answer["id"] for answer in answers] == list(range(len(batch)))
        assert "result" in answers[0]
        assert {answer["error"]["code"] for answer in answers[1:]} == {errors.METHOD_NOT_FOUND}
    assert rpc.post([[request("evm_mine")]])[0]["error"]["code"] == errors.INVALID_REQUEST
    twice = b'{"id":1,"method":"evm_mine","method":"eth_chainId","params":[]}'
    assert rpc.pool.request("POST", "/", body=twice).json()["result"] == rpc("eth_chainId")
    assert rpc.history() == before


def test_anvil_knows_every_listed_method(rpc):
    for answer in rpc.post([request(method) for method in sorted(METHODS)]):
        assert answer.get("error", {}).get("code") != errors.METHOD_NOT_FOUND


@given(method=st.sampled_from(sorted(METHODS)), params=st.lists(JSON, max_size=3) | JSON)
def test_any_params_get_their_own_answer_and_leave_anvil_running(chain, rpc, method, params):
    body = json.dumps([{"id": "a", "method": method, "params": params}, request("net_version")])
    first, second = rpc.pool.request("POST", "/", body=body).json()
    assert first["id"] == "a" and ("result" in first) != ("error" in first)
    assert second["result"] == str(chain.chain_id)
    assert "rebuilding" not in (chain.folder / "gateway.log").read_text()


@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_nesting_is_an_error(chain, rpc, depth):
    body = '{"id":1,"method":"eth_getCode","params":' + "[" * depth + "]" * depth + "}"
    assert "error" in rpc.pool.request("POST", "/", body=body).json()
    assert rpc("net_version") == str(chain.chain_id)


def test_only_admitted_accounts_transact_and_a_revocation_holds_at_once(rpc, registry):
    account = Account(9)
    for admitted in False, True, False:
        ADMIN.send(rpc, registry, admission(account, admitted))
        for method in "eth_sendRawTransaction", "eth_sendRawTransactionSync":
            if admitted:
                assert account.send(rpc, registry, method=method)
                continue
            with pytest.raises(RefusedError, match=f"account {account.address} is not admitted"):
                account.send(rpc, registry, method=method)
    assert rpc("eth_getTransactionCount", account.address, "pending") == "0x2"


def test_a_batch_is_no_way_past_admission(chain, rpc, registry):
    (answer,) = rpc.post([request("eth_sendRawTransaction", OUTSIDER.sign(chain.chain_id, 0, registry))])
    assert answer["error"]["code"] == errors.TRANSACTION_REJECTED


def test_no_well_known_development_account_has_funds(rpc):
    assert rpc("eth_getBalance", "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266", "latest") == "0x0"


def test_a_resent_transaction_is_harmless_and_a_wrong_nonce_or_chain_is_refused(chain, rpc, registry):
    nonce = int(rpc("eth_getTransactionCount", MEMBER.address, "latest"), 16)
    raw = MEMBER.sign(chain.chain_id, nonce, registry)
    receipt = rpc("eth_sendRawTransactionSync", raw)
    assert rpc("eth_sendRawTransactionSync", raw) == receipt
    for chain_id, wrong, reason in [(chain.chain_id, 0, "too low"), (chain.chain_id, 2, "too high"), (1, 1, "EIP-155")]:
        with pytest.raises(RefusedError, match=reason):
            rpc("eth_sendRawTransaction", MEMBER.sign(chain_id, nonce + wrong, registry, b"other"))
    assert rpc("eth_blockNumber") == receipt["blockNumber"]


def test_readers_never_get_an_answer_from_before_an_acknowledged_transaction(chain, rpc, registry):
    def write_and_read(account):
        own, key = Rpc(chain.url), account.address[:32].encode()
        for value in range(10):
            account.send(own, registry, key + value.to_bytes(32))
            assert int(own("eth_call", {"to": registry, "data": "0x00000000" + key.hex()}, "latest"), 16) == value

    accounts = [Account(number) for number in range(20, 24)]
    for account in accounts:
        ADMIN.send(rpc, registry, admission(account))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_and_read, accounts))


def test_a_call_cannot_run_for_longer_than_a_block(rpc):
    endless = {"data": "0x5b5f56", "gas": hex(2**63)}
    with pytest.raises(RefusedError, match=r"(?i)out ?of ?gas"):
        rpc("eth_call", endless, "latest")
    with pytest.raises(RefusedError, match="no overrides"):
        rpc("eth_call", endless, "latest", {}, {"gasLimit": hex(2**63)})


def test_web_pages_websockets_and_large_requests_are_refused_before_their_body(chain, rpc):
    post = "POST / HTTP/1.1\r\nHost: localhost\r\n"
    assert status_of(chain, f"{post}Origin: null\r\nContent-Length: 9\r\n\r\n") == 403
    assert status_of(chain, "OPTIONS / HTTP/1.1\r\nHost: a\r\nORIGIN: http://localhost\r\n\r\n") == 403
    assert status_of(chain, "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n") == 405
    assert status_of(chain, f"{post}Content-Length: {REQUEST_LIMIT + 1}\r\n\r\n") == 413
    assert status_of(chain, "not HTTP\r\n\r\n") == 400
    assert "a batch holds 1 to" in rpc.post([request("eth_chainId")] * (BATCH_LIMIT + 1))["error"]["message"]


def test_two_chains_share_neither_port_nor_id_and_a_port_in_use_is_named(chain, tmp_path):
    with pytest.raises(UnavailableError, match=f"cannot listen on 127.0.0.1:{chain.port}"):
        LocalChain(tmp_path, ADMIN.address, port=chain.port).start()
    with LocalChain(tmp_path, ADMIN.address) as other:
        assert other.port != chain.port and other.chain_id != chain.chain_id


@pytest.mark.parametrize("bad", [{"admin": "0x12"}, {"admin": None}, {"port": 70_000}, {"block_time": 0}])
def test_bad_settings_are_refused(tmp_path, bad):
    with pytest.raises(InputError):
        LocalChain(tmp_path, **{"admin": ADMIN.address, **bad}).start()


@isolated
def test_beyond_loopback_only_tls_answers_and_anvils_port_never_does(tmp_path):
    with own_address() as address, LocalChain(tmp_path, ADMIN.address, "0.0.0.0") as chain:
        url = f"https://{address}:{chain.port}"
        for each in chain.url, url:
            assert Rpc(each, ca_certs=str(chain.certificate))("net_version") == str(chain.chain_id)
        assert "PRIVATE" not in chain.certificate.read_text()
        with pytest.raises(urllib3.exceptions.SSLError):
            Rpc(url)("net_version")
        with pytest.raises(urllib3.exceptions.ProtocolError):
            Rpc(url.replace("https", "http"))("net_version")

        (anvil,) = (process for process in psutil.Process(chain.pid).children() if process.name() == "anvil")
        (listener,) = anvil.net_connections("inet")
        for host in listener.laddr.ip, "127.0.0.1", address:
            with pytest.raises(OSError, match=r"unreachable|refused"):
                socket.create_connection((host, listener.laddr.port), timeout=PATIENCE)
        (ipc,) = (option.removeprefix("--ipc=") for option in anvil.cmdline() if option.startswith("--ipc="))
        with socket.socket(socket.AF_UNIX) as probe, pytest.raises(FileNotFoundError):
            probe.connect(ipc)


def test_an_operators_own_certificate_is_served(tmp_path):
    secret, public = tmp_path / "secret.pem", tmp_path / "public.pem"
    make_self_signed(secret, public, [])
    assert secret.stat().st_mode & 0o077 == 0
    with pytest.raises(UnavailableError, match="not a PEM file that holds a private key"):
        LocalChain(tmp_path / "chain", ADMIN.address, tls_file=public).start()
    with LocalChain(tmp_path / "chain", ADMIN.address, tls_file=secret) as chain:
        assert Rpc(chain.url, ssl_context=ssl.create_default_context(cafile=public))("eth_blockNumber") == "0x0"


def test_a_wait_for_logs_outlasts_the_events_that_can_wait_and_then_gives_them_all(chain, rpc, registry):
    start, dull = int(rpc("eth_blockNumber"), 16) + 1, "0x" + admission(OUTSIDER)[:32].hex()
    query = {"fromBlock": hex(start), "toBlock": hex(start + 9), "address": registry}
    ADMIN.send(rpc, registry, admission(OUTSIDER, admitted=False))
    began = time.monotonic()
    news = rpc("bgfl_waitForLogs", query, 0.3, [dull])
    assert time.monotonic() - began >= 0.3
    assert (news["head"], [log["topics"] for log in news["logs"]]) == (start, [[dull]])
    ADMIN.send(rpc, registry, admission(MEMBER))
    news, whole = rpc("bgfl_waitForLogs", query, 1, [dull]), rpc("eth_getLogs", query | {"toBlock": "latest"})
    assert news["head"] == start + 1 and len(whole) == 2
    fields = "topics", "data", "blockNumber", "transactionHash"
    assert news["logs"] == [{name: log[name] for name in fields} for log in whole]
