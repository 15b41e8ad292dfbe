"""A client for the RPC port of this site's own Kubo."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import compress
from urllib.parse import quote

from bgfl.ipfs.unixfs import CHUNK, MOST_LINKS, cid_of, leaf
from bgfl.local.buffers import Data
from bgfl.net.client import Client, Reply, reason
from bgfl.protocol.cid import cid_to_hash
from bgfl.protocol.errors import InputError, ProtocolError, UnavailableError
from bgfl.protocol.limits import MIB

# Everything that shapes a CID is spelled out, so that sites agree whatever their Kubo's defaults are.
_SHAPE = f"raw-leaves=false&chunker=size-{CHUNK}&max-file-links={MOST_LINKS}&trickle=false"
_ADD = f"cid-version=1&hash=sha2-256&{_SHAPE}&quieter=true"
_PUT_BLOCK = "cid-codec=dag-pb&mhtype=sha2-256&allow-big-block=true"
_LOCAL_TIMEOUT = 120.0  # for work that needs no peer
_PREFETCH_SECONDS, _PREFETCHES_AT_ONCE = 0.5, 32
_LOOK_UP_SECONDS = 2
_WINDOW = 128 << 10  # Kubo's small writes then queue up at its end, at a third of the cost of sending each
_GRACE = 0.5  # lets Kubo's own time-out, which names the cause, come first


class KuboClient:
    """Safe to share between threads. Every call has a time limit, and fails with a BgflError."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        try:
            self._http = Client(self.url, window=_WINDOW)
        except ValueError as error:
            raise InputError(f"{url!r} is not the address of an IPFS node, such as http://127.0.0.1:5001") from error

    def add(self, data: Data) -> str:
        """Store and pin `data`. The same bytes get the same CID at every site."""
        if 0 < len(data) <= CHUNK:  # half the work for Kubo, and the same CID
            command, options, field, parts = "block/put", _PUT_BLOCK, "Key", leaf(data)
        else:
            command, options, field, parts = "add", _ADD, "Hash", [data]
        boundary = secrets.token_hex(16)
        opening = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename=""\r\n\r\n'.encode()
        body = [opening, *parts, f"\r\n--{boundary}--\r\n".encode()]
        headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
        with self._request(command, (), f"{options}&pin=true", _LOCAL_TIMEOUT, body, headers) as reply:
            answer = reply.read(MIB)
        if f'"{field}"'.encode() not in answer or "x-stream-error" in reply.head.headers:  # it failed after its status
            raise UnavailableError(f"IPFS at {self.url} could not store {len(data):,} bytes; is its disk full?")
        return str(json.loads(answer)[field])

    def add_if_absent(self, data: Data) -> str:
        """For a file that another node of this site may have stored. Asking costs a fifth of storing it again."""
        cid = cid_of(data)
        return cid if self.has_pinned([cid]) else self.add(data)

    def cat(self, cid: str, limit: int, timeout: float) -> memoryview:
        """The whole content of `cid`, from this site or its peers, if it has at most `limit` bytes."""
        with self._request("cat", [_checked(cid)], f"length={limit + 1}", timeout) as reply:
            size = int(reply.head.headers.get("x-content-length", 0))
            if size > limit:
                raise ProtocolError(f"{cid} is larger than the limit of {limit:,} bytes")
            content = reply.read_large(size)
        # Kubo checks each block's hash, but reports a missing or damaged one only by ending early.
        if len(content) != size:
            raise UnavailableError(
                f"IPFS at {self.url} gave {len(content):,} of the {size:,} bytes of {cid}: "
                f"a block is damaged, or no peer supplied it within {timeout:g} s"
            )
        return content

    def prefetch(self, cids: Sequence[str]) -> list[str]:
        """Bring each file's first block here, and say which came at once. Kubo asks its peers only every 20 ms."""

        def comes(cid: str) -> bool:
            return self._succeeds("block/stat", [cid], _PREFETCH_SECONDS)

        with ThreadPoolExecutor(_PREFETCHES_AT_ONCE) as threads:
            return list(compress(cids, threads.map(comes, cids)))

    def has_pinned(self, cids: Sequence[str]) -> bool:
        return self._succeeds("pin/ls", cids, _LOOK_UP_SECONDS, "type=recursive")

    def pin(self, cids: str | Sequence[str], timeout: float) -> None:
        """Keep one file or several at this site, fetching from peers what is not here yet."""
        wanted = [cids] if isinstance(cids, str) else cids
        if not self.has_pinned(wanted):  # another node of this site may have pinned them, and Kubo would start over
            self._call("pin/add", [*map(_checked, wanted)], timeout)

    def unpin(self, cid: str) -> None:
        """Let `collect_garbage` remove `cid`. It need not be pinned."""
        try:
            self._call("pin/rm", [_checked(cid)], _LOCAL_TIMEOUT)
        except UnavailableError as error:
            if "not pinned" not in str(error):
                raise

    def collect_garbage(self) -> None:
        """Remove from this site whatever is not pinned."""
        self._call("repo/gc", (), 10 * _LOCAL_TIMEOUT, "silent=true")

    def connect(self, peer: str, timeout: float = 5) -> None:
        """Connect to the multiaddress `peer` now, and again whenever the connection drops."""
        self._call("swarm/peering/add", [peer], timeout)
        self._call("swarm/connect", [peer], timeout)

    def _succeeds(self, command: str, cids: Sequence[str], timeout: float, options: str = "") -> bool:
        try:
            self._call(command, [*map(_checked, cids)], timeout, options)
        except UnavailableError:
            return False
        return True

    def _call(self, command: str, arguments: Sequence[str], timeout: float, options: str = "") -> None:
        with self._request(command, arguments, options, timeout) as reply:
            reply.read(MIB)

    @contextmanager
    def _request(
        self,
        command: str,
        arguments: Sequence[str],
        options: str,
        timeout: float,
        body: Sequence[Data] = (),
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[Reply]:
        failed = f"IPFS at {self.url} could not {command} {', '.join(arguments)}".rstrip()
        timeout = max(timeout, 0.001)
        query = "".join(f"arg={quote(argument)}&" for argument in arguments) + f"timeout={timeout:.3f}s&{options}"
        try:
            with self._http.post(f"/api/v0/{command}?{query}", headers or {}, body, timeout + _GRACE) as reply:
                if reply.head.status != 200:
                    raise UnavailableError(f"{failed}: {_objection(reply, timeout)}")
                yield reply
        except ConnectionRefusedError as error:
            raise UnavailableError(f"{failed}: nothing answers there; is Kubo running?") from error
        except OSError as error:
            raise UnavailableError(f"{failed}: {reason(error)}") from error


def _checked(cid: str) -> str:
    """Kubo would also take a path or a DNS name, and another participant may have written this one."""
    cid_to_hash(cid)
    return cid


def _objection(reply: Reply, timeout: float) -> str:
    if reply.head.headers.get("content-type") != "application/json":
        return f"it answered HTTP {reply.head.status}; is this Kubo's RPC port?"
    message = str(json.loads(reply.read(MIB)).get("Message"))
    return message.replace("context deadline exceeded", f"not found within {timeout:g} s")
