"""An Anvil that only the process which started it can reach. It holds nothing that the journal does not."""

import gzip
import json
import shutil
import socket
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bgfl.protocol.errors import UnavailableError
from bgfl.services.processes import Child
from bgfl.services.sequencer.errors import RESOURCE_UNAVAILABLE, RefusalError

BLOCK_GAS_LIMIT = 30_000_000
_ADMIN_BALANCE = 10**30
_ANSWER_SECONDS = 60
_ENVELOPE = b'{"jsonrpc":"2.0","id":0,'
_HEX_RESULT, _HEX_DIGITS_AT_ONCE = _ENVELOPE + b'"result":"0x', 1 << 16
# Anvil always opens a TCP port, which can rewrite the chain. Linux lets it bind loopback's broadcast address, and
# TCP cannot connect to a broadcast address.
_DEAD_END = "127.255.255.255" if sys.platform == "linux" else "127.0.0.1"
_OPTIONS = (
    "--accounts=0",
    "--hardfork=shanghai",
    "--base-fee=0",
    "--gas-price=0",
    "--disable-min-priority-fee",
    "--no-create2",
    "--no-cors",
    "--order=fifo",
    "--prune-history",
    "--port=0",
)


class AnvilLostError(UnavailableError):
    """Anvil died or hangs."""


def genesis_options(folder: Path, chain_id: int, admin: str, timestamp: int) -> list[str]:
    """Options for a free chain on which only `admin` has funds. They name a file that is written into `folder`."""
    genesis = {
        "config": {"chainId": chain_id},
        "timestamp": hex(timestamp),
        "gasLimit": hex(BLOCK_GAS_LIMIT),
        "difficulty": "0x0",
        "alloc": {admin: {"balance": hex(_ADMIN_BALANCE)}},
    }
    path = folder / "genesis.json"
    path.write_text(json.dumps(genesis))
    return [f"--init={path}", *_OPTIONS]


def _snapshot_options(folder: Path, chain_id: int, snapshot: Path, timestamp: int) -> list[str]:
    """Through a file, because Anvil's time to read a request grows with the square of its size."""
    path = folder / "state.json"
    with gzip.open(snapshot) as packed, path.open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    genesis = f"--chain-id={chain_id}", f"--timestamp={timestamp}", f"--gas-limit={BLOCK_GAS_LIMIT}"
    return [f"--load-state={path}", *genesis, *_OPTIONS]


class Anvil:
    """For one thread at a time. It mines only when told to."""

    def __init__(
        self, program: Path, log: Path, chain_id: int, admin: str, timestamp: int, snapshot: Path | None
    ) -> None:
        """Starts from `snapshot`, if there is one, or else from the genesis."""
        # The folder is its owner's alone, and goes as soon as the one connection is made.
        with tempfile.TemporaryDirectory(prefix="bgfl-") as private:
            path = f"{private}/ipc"
            if snapshot and snapshot.exists():
                options = _snapshot_options(Path(private), chain_id, snapshot, timestamp)
            else:
                options = genesis_options(Path(private), chain_id, admin, timestamp)
            command = [str(program), *options, "--no-mining", "--quiet", f"--ipc={path}", f"--host={_DEAD_END}"]
            self._socket = socket.socket(socket.AF_UNIX)
            self._child = Child("Anvil", command, log)
            self._child.wait_until(lambda: self._socket.connect_ex(path) == 0)
        self._socket.settimeout(_ANSWER_SECONDS)
        self._answers = self._socket.makefile("rb", buffering=1 << 16)

    def forward(self, method: str, params: str) -> bytes:
        """The answer from after its id to its end, such as `"result":"0x1"}`, for JSON text `params`."""
        self._ask(method, params)
        line = self._read()
        if line.startswith(_ENVELOPE):
            return line[len(_ENVELOPE) : -1]
        return json.dumps({"error": json.loads(line)["error"]})[1:].encode()  # it could not even read the id

    def call(self, method: str, *params: object) -> Any:
        answer = json.loads(b"{" + self.forward(method, json.dumps(params)))
        if "error" in answer:
            raise RefusalError(answer["error"]["code"], answer["error"]["message"])
        return answer["result"]

    def packed_state(self) -> Generator[bytes]:
        """In parts, since it holds the whole history. Close the iterator before the next call."""
        self._ask("anvil_dumpState", "[]")
        part = self._read(len(_HEX_RESULT))
        try:
            if part != _HEX_RESULT:
                raise RefusalError(RESOURCE_UNAVAILABLE, "Anvil would not give its state")
            while not part.endswith(b"\n"):
                part = self._read(_HEX_DIGITS_AT_ONCE)
                yield bytes.fromhex(part.rstrip(b'"}\n').decode())
        finally:
            while not part.endswith(b"\n"):
                part = self._read(_HEX_DIGITS_AT_ONCE)

    def has_waiting(self) -> bool:
        """Whether it holds transactions that are not yet in a block."""
        return int(self.call("txpool_status")["pending"], 16) > 0

    def stop(self) -> None:
        self._child.stop(grace=0)
        self._answers.close()
        self._socket.close()

    def _ask(self, method: str, params: str) -> None:
        with self._on_the_line():
            self._socket.sendall(f'{{"jsonrpc":"2.0","id":0,"method":"{method}","params":{params}}}\n'.encode())

    def _read(self, size: int = -1) -> bytes:
        """The rest of an answer, or its next `size` bytes."""
        with self._on_the_line():
            part = self._answers.readline(size)
        if len(part) != size and not part.endswith(b"\n"):
            raise AnvilLostError(f"Anvil has stopped (log: {self._child.log})")
        return part

    @contextmanager
    def _on_the_line(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise AnvilLostError(f"Anvil does not answer: {error} (log: {self._child.log})") from error
