"""What the tests of the chain and of processes share."""

import contextlib
import fcntl
import functools
import inspect
import itertools
import runpy
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import rlp
import urllib3
from eth_hash.auto import keccak

from bgfl.keys.identity import Identity
from bgfl.services import tools
from tests.patience import PATIENCE

ROOT = Path(__file__).parents[2]

# Creates a stand-in for Consortium. A call of 36 bytes, such as isAdmitted(address), returns the word stored for its
# argument; a call of 64 bytes stores its second word under its first, and logs the time with the first as topic.
REGISTRY = bytes.fromhex(
    "602a80600b5f395ff3000036604014601257600435545f5260205ff3005b6020355f3555425f525f3560205fa10000000000000000"
)


class RefusedError(Exception):
    pass


class Rpc:
    def __init__(self, url, **options):
        self.pool = urllib3.connection_from_url(url, retries=False, timeout=PATIENCE, **options)

    def post(self, payload):
        return self.pool.request("POST", "/", json=payload).json()

    def __call__(self, method, *params):
        answer = self.post({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
        assert answer["id"] == 7
        if "error" in answer:
            raise RefusedError(answer["error"]["message"])
        return answer["result"]

    def history(self):
        return self("eth_getBlockByNumber", "latest", True), self("eth_getLogs", {"fromBlock": "0x0"})


class Account:
    def __init__(self, number):
        self.key = Identity(keccak(b"test account %d" % number))
        self.address = self.key.address.lower()

    def sign(self, chain_id, nonce, to=None, data=b"", gas=200_000, gas_price=0):
        fields = [nonce, gas_price, gas, bytes.fromhex(to[2:]) if to else b"", 0, data]
        signature = self.key.sign_hash(keccak(rlp.encode([*fields, chain_id, 0, 0])))
        r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:64])
        return "0x" + rlp.encode([*fields, signature[64] + 35 + 2 * chain_id, r, s]).hex()

    def send(self, rpc, to=None, data=b"", method="eth_sendRawTransactionSync", **options):
        nonce = int(rpc("eth_getTransactionCount", self.address, "pending"), 16)
        return rpc(method, self.sign(int(rpc("eth_chainId"), 16), nonce, to, data, **options))


ADMIN, MEMBER, OUTSIDER = map(Account, range(3))


def found_consortium(rpc):
    """Admits MEMBER, and returns the registry's address."""
    registry = ADMIN.send(rpc, data=REGISTRY)["contractAddress"]
    ADMIN.send(rpc, registry, admission(MEMBER))
    return registry


def admission(account, admitted=True):
    return bytes.fromhex(account.address[2:].zfill(64)) + int(admitted).to_bytes(32)


def assert_all_end(processes):
    """An orphan counts as ended once it is a zombie: in a container, nothing may be there to reap it."""
    assert processes
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            for attempt in itertools.count():
                if process.status() == psutil.STATUS_ZOMBIE:
                    break
                assert attempt < PATIENCE * 100, f"{process.cmdline()} is still running"
                with contextlib.suppress(psutil.TimeoutExpired):
                    process.wait(0.01)


def configure_interface(name, request, value):
    with socket.socket() as handle:
        fcntl.ioctl(handle, request, struct.pack("16s24s", name.encode(), value))


def set_interface(name, up):
    configure_interface(name, 0x8914, struct.pack("H", up))  # SIOCSIFFLAGS


@contextlib.contextmanager
def own_address(address="10.77.0.1"):
    """Gives an isolated test's namespace an address that is not a loopback one."""
    configure_interface("lo:1", 0x8916, struct.pack("H2x4s", socket.AF_INET, socket.inet_aton(address)))  # SIOCSIFADDR
    yield address
    set_interface("lo:1", up=False)


def isolated(test):
    """Runs `test(tmp_path)` in new user, network and mount namespaces, where only loopback exists."""

    @functools.wraps(test)
    def run(tmp_path):
        unshare = ["unshare", "--map-root-user", "--net", "--mount"]
        if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
            pytest.skip("needs Linux namespaces")
        for tool in "anvil", "ipfs":  # nothing can be installed from inside
            tools.find(tool)
        command = [*unshare, sys.executable, "-m", __name__, inspect.getfile(test), test.__name__, tmp_path]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == 0, result.stderr

    return run


if __name__ == "__main__":
    set_interface("lo", up=True)
    runpy.run_path(sys.argv[1])[sys.argv[2]].__wrapped__(Path(sys.argv[3]))
