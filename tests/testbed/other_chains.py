"""Chains with no gateway, on loopback, to show that the client needs only a standard EVM network."""

import socket
import time
from contextlib import contextmanager

from bgfl.services import tools
from bgfl.services.processes import Child
from bgfl.services.sequencer.anvil import BLOCK_GAS_LIMIT, genesis_options


@contextmanager
def bare_anvil(folder, admin, block_time=1, base_fee=0, began=None):
    """Yields the URL of an Anvil on which the address `admin` has funds. With no block time it mines at once."""
    options = genesis_options(folder, 31338, admin, began or int(time.time()))
    options[options.index("--base-fee=0")] = f"--base-fee={base_fee}"
    pace = [f"--block-time={block_time}"] if block_time else []
    command = [tools.find("anvil"), *options, *pace, "--host=127.0.0.1"]
    with _serving("Anvil", command, folder) as url:
        yield url


@contextmanager
def bare_ganache(folder, admin_key):
    """Yields the URL of a Ganache on which the owner of the 32-byte `admin_key` has funds. It charges for gas."""
    with socket.create_server(("127.0.0.1", 0)) as probe:  # Ganache refuses port 0
        port = probe.getsockname()[1]
    command = [
        tools.find("ganache"),
        "--server.host=127.0.0.1",
        f"--server.port={port}",
        f"--wallet.accounts=0x{admin_key.hex()},{10**30:#x}",
        f"--miner.blockGasLimit={BLOCK_GAS_LIMIT}",
        "--chain.hardfork=shanghai",
        "--chain.asyncRequestProcessing=false",  # or a gas estimate that overlaps mining may never be answered
    ]
    with _serving("Ganache", command, folder) as url:
        yield url


@contextmanager
def _serving(name, command, folder):
    child = Child(name, command, folder / f"{name.lower()}.log", {"TMPDIR": str(folder)})
    try:
        yield "http://" + child.wait_for(r"Listening on (127\.0\.0\.1:\d+)\s")[1]
    finally:
        child.stop(grace=0)
