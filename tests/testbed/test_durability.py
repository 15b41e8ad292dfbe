"""The bundled chain keeps all that it acknowledged, whatever happens to its processes or its disk."""

import contextlib
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import urllib3

from bgfl.protocol.errors import BgflError, UnavailableError
from bgfl.services.gateway import LocalChain
from bgfl.services.sequencer import errors, journal, snapshots
from tests.patience import PATIENCE
from tests.testbed.support import ADMIN, MEMBER, OUTSIDER, RefusedError, Rpc, found_consortium, isolated

NOTE = b"n" * 64  # makes the registry log the block's time


@pytest.fixture
def stopped(tmp_path):
    """A chain that is not running, and its history."""
    with LocalChain(tmp_path, ADMIN.address) as chain:
        found_consortium(Rpc(chain.url))
        history = Rpc(chain.url).history()
    yield chain, history
    chain.stop()


def anvil_of(chain):
    return next(process for process in psutil.Process(chain.pid).children() if process.name() == "anvil")


@pytest.mark.parametrize("block_time", [None, 0.05])
def test_every_acknowledged_transaction_survives_sigkill_under_load(tmp_path, block_time):
    hashes, receipts, acknowledged = [], [], threading.Semaphore(0)

    def send_until_killed(account, method, answers):
        rpc = Rpc(chain.url)
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            while True:
                answers.append(account.send(rpc, registry, NOTE, method))
                acknowledged.release()

    with LocalChain(tmp_path, ADMIN.address, block_time=block_time) as chain:
        registry = found_consortium(Rpc(chain.url))
        for count in 7, 20, 33:
            with ThreadPoolExecutor() as pool:
                senders = [
                    pool.submit(send_until_killed, ADMIN, "eth_sendRawTransaction", hashes),
                    pool.submit(send_until_killed, MEMBER, "eth_sendRawTransactionSync", receipts),
                ]
                kept_up = all(acknowledged.acquire(timeout=PATIENCE) for _ in range(count))
                os.kill(chain.pid, signal.SIGKILL)
            assert [sender.result() for sender in senders] and kept_up
            chain.start()
            rpc = Rpc(chain.url)
            assert all(rpc("eth_getTransactionReceipt", each)["status"] == "0x1" for each in hashes)
            assert [rpc("eth_getTransactionReceipt", each["transactionHash"]) for each in receipts] == receipts


def test_a_chain_whose_journal_is_deleted_takes_nothing_more_and_still_gives_all_of_it(tmp_path):
    with LocalChain(tmp_path, ADMIN.address) as chain:
        registry = found_consortium(rpc := Rpc(chain.url))
        whole = (tmp_path / "journal").read_text()
        (tmp_path / "journal").unlink()
        with pytest.raises(RefusedError, match="journal was deleted"):
            MEMBER.send(rpc, registry, NOTE)
        assert rpc("bgfl_getJournal", 0) == whole


def test_a_killed_anvil_is_rebuilt_without_the_caller_noticing(tmp_path):
    with LocalChain(tmp_path, ADMIN.address) as chain:
        rpc = Rpc(chain.url)
        registry = found_consortium(rpc)
        _, logs = rpc.history()
        anvil_of(chain).kill()
        receipt = MEMBER.send(rpc, registry, NOTE)
        assert rpc.history()[1] == logs + receipt["logs"]


def test_reverted_and_refused_transactions_replay_to_the_same_chain(tmp_path):
    with LocalChain(tmp_path, ADMIN.address) as chain:
        rpc = Rpc(chain.url)
        registry = found_consortium(rpc)
        assert MEMBER.send(rpc, registry, NOTE, gas=23_000)["status"] == "0x0"
        for unfit in {"gas": 1}, {"gas": 10**9}, {"gas_price": 1}:
            with pytest.raises(RefusedError):
                MEMBER.send(rpc, registry, NOTE, **unfit)
        assert MEMBER.send(rpc, registry, NOTE)["status"] == "0x1"
        history = rpc.history()
    with LocalChain(tmp_path, None) as reopened:
        assert Rpc(reopened.url).history() == history


def test_a_torn_last_entry_is_dropped_with_a_warning(stopped, caplog):
    chain, history = stopped
    with (chain.folder / "journal").open("ab") as file:
        file.write(journal.encode({"sent": ["0x1234"]})[:-5])
    chain.start()
    assert "dropped a half-written last entry" in caplog.text
    assert Rpc(chain.url).history() == history
    receipt = MEMBER.send(Rpc(chain.url), ADMIN.address)
    chain.start()
    assert Rpc(chain.url)("eth_blockNumber") == receipt["blockNumber"]


def test_a_damaged_or_altered_journal_is_named_and_left_alone(stopped):
    chain, _ = stopped
    path = chain.folder / "journal"
    genesis, first, second = path.read_bytes().splitlines(keepends=True)
    retimed = journal.encode(journal.decode(second) | {"time": 2**33})
    for content, message in [
        (genesis + first.replace(b"0x", b"0X") + second, r"line 2 of .*journal is damaged"),
        (genesis + first + retimed, "does not replay to the same chain"),
    ]:
        path.write_bytes(content)
        with pytest.raises(UnavailableError, match=message):
            chain.start()
        assert path.read_bytes() == content


def test_a_snapshot_changes_nothing_and_shows_up_a_journal_that_was_cut(tmp_path, caplog):
    with LocalChain(tmp_path, ADMIN.address) as chain:
        rpc = Rpc(chain.url)
        registry = found_consortium(rpc)
        early = (tmp_path / "journal").read_bytes()
        raws = [MEMBER.sign(chain.chain_id, nonce, registry, NOTE) for nonce in range(snapshots.LEAST_INTERVAL)]
        sent = rpc.post([{"id": 1, "method": "eth_sendRawTransactionSync", "params": [raw]} for raw in raws])
        snapshot, history = (tmp_path / "snapshot").read_bytes(), rpc.history()
        os.kill(chain.pid, signal.SIGKILL)
        chain.start()
        rpc = Rpc(chain.url)
        assert rpc.history() == history and not caplog.text
        assert rpc("eth_sendRawTransactionSync", raws[0]) == sent[0]["result"]
        assert MEMBER.send(rpc, registry, NOTE)["logs"][0]["data"] >= history[1][-1]["data"]
        late, history = (tmp_path / "journal").read_bytes(), rpc.history()

        chain.stop()
        for entries, cause in [(early, "ends at block 2, but the chain had reached block 1000"), (b"", "or empty")]:
            (tmp_path / "journal").write_bytes(entries)
            with pytest.raises(BgflError, match=cause):
                LocalChain(tmp_path, ADMIN.address).start()
            assert [(tmp_path / name).read_bytes() for name in ("journal", "snapshot")] == [entries, snapshot]

        (tmp_path / "snapshot").write_bytes(snapshot[:-100])
        (tmp_path / "journal").write_bytes(late)
        chain.start()
        assert "so the whole journal is replayed" in caplog.text
        assert Rpc(chain.url).history() == history


def test_a_folder_serves_one_administrator_and_one_process(stopped):
    chain, _ = stopped
    with pytest.raises(UnavailableError, match=f"belongs to {ADMIN.address}"):
        LocalChain(chain.folder, OUTSIDER.address).start()
    chain.start()
    with pytest.raises(UnavailableError, match="is already running"):
        LocalChain(chain.folder, ADMIN.address).start()


@isolated
def test_a_full_disk_refuses_writes_keeps_reads_and_loses_nothing(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path], check=True)
    with LocalChain(tmp_path / "chain", ADMIN.address) as chain:
        rpc = Rpc(chain.url)
        registry = found_consortium(rpc)
        history = rpc.history()
        with pytest.raises(OSError, match="No space"):
            (tmp_path / "ballast").write_bytes(bytes(1 << 20))
        raw = MEMBER.sign(chain.chain_id, 0, registry, bytes(40_000), gas=500_000)
        for _ in range(2):
            error = rpc.post({"id": 1, "method": "eth_sendRawTransactionSync", "params": [raw]})["error"]
            assert error["code"] == errors.RESOURCE_UNAVAILABLE
            assert "No space left on device" in error["message"] and "free some space" in error["message"]
            assert rpc.history() == history

        (tmp_path / "ballast").unlink()
        assert rpc("eth_sendRawTransactionSync", raw)["status"] == "0x1"
        history = rpc.history()
        os.kill(chain.pid, signal.SIGKILL)
        chain.start()
        assert Rpc(chain.url).history() == history
