"""A client for the RPC port of this site's own Kubo."""

import json
import math
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import compress
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from urllib3 import BaseHTTPResponse

from bgfl.ipfs.exposure import exposure
from bgfl.ipfs.unixfs import CHUNK, MOST_LINKS, cid_of, leaf
from bgfl.local.buffers import Data
from bgfl.net.routes import Route, read, reason
from bgfl.protocol.cid import cid_to_hash
from bgfl.protocol.errors import InputError, ProtocolError, UnavailableError
from bgfl.protocol.limits import MIB

# Everything that shapes a CID is spelled out, so that sites agree whatever their Kubo's defaults are.
_SHAPE = f"raw-leaves=false&chunker=size-{CHUNK}&max-file-links={MOST_LINKS}&trickle=false"
_ADD = f"cid-version=1&hash=sha2-256&{_SHAPE}&quieter=true"
_PUT_BLOCK = "cid-codec=dag-pb&mhtype=sha2-256&allow-big-block=true"
_LOCAL_TIMEOUT = 120.0  # for work that needs no peer
_PREFETCH_SECONDS, _AT_ONCE = 0.5, 32
_LOOK_UP_SECONDS, _ASKING_SECONDS = 2, 10
_DIAL_SECONDS, _PEERS_KEPT_SECONDS = 2, 5
_REDIRECTS = 3
_GRACE = 0.5  # lets Kubo's own time-out, which names the cause, come first


class KuboClient:
    """Safe to share between threads. Every call has a time limit, and fails with a BgflError."""

    def __init__(self, url: str, peers: Sequence[str] = ()) -> None:
        """`peers` are the multiaddresses of the other sites' Kubos, with which this one is to stay connected."""
        try:
            self._route = Route(url, token_variable="BGFL_IPFS_TOKEN")
        except ValueError as error:
            raise InputError(
                f"that is not the address of an IPFS node, such as http://127.0.0.1:5001: {error}"
            ) from None
        self.url = self._route.url.rstrip("/")
        self._peers, self._peers_kept_at, self._is_private = peers, -math.inf, False

    def prepare(self) -> None:
        """Refuses a Kubo that is not private, and gives it back the peers that it forgets whenever it restarts."""
        if not self._is_private:
            listening = self.ask("swarm/addrs/listen")["Strings"] or []
            if fault := exposure(self.ask("config/show"), listening, str(urlsplit(self.url).hostname)):
                raise InputError(
                    f"IPFS at {self.url} is not private: {fault}. "
                    "Run `bgfl consortium ipfs` in its place, or see `bgfl consortium swarm-key --help`"
                )
            self._is_private = True
        if self._peers and time.monotonic() > self._peers_kept_at + _PEERS_KEPT_SECONDS:
            self._peers_kept_at = time.monotonic()
            known = {each["ID"] for each in self.ask("swarm/peering/ls")["Peers"] or []}
            self.connect_all([peer for peer in self._peers if peer.rpartition("/")[2] not in known])

    def add(self, data: Data, timeout: float = _LOCAL_TIMEOUT) -> str:
        """Store and pin `data`. The same bytes get the same CID at every site."""
        if 0 < len(data) <= CHUNK:  # half the work for Kubo, and the same CID
            command, options, field, parts = "block/put", _PUT_BLOCK, "Key", leaf(data)
        else:
            command, options, field, parts = "add", _ADD, "Hash", [data]
        boundary = secrets.token_hex(16)
        opening = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename=""\r\n\r\n'.encode()
        body = [opening, *parts, f"\r\n--{boundary}--\r\n".encode()]
        headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
        self.prepare()
        with self._request(command, (), f"{options}&pin=true", timeout, body, headers) as reply:
            answer = bytes(read(reply, MIB))
        # A failure after the status shows only in what is missing. `add` names the file before it pins it.
        cid = str(json.loads(answer)[field]) if f'"{field}"'.encode() in answer else None
        if not cid or (command == "add" and not self._succeeds("pin/ls", [cid], _LOCAL_TIMEOUT, "type=recursive")):
            raise UnavailableError(f"IPFS at {self.url} could not store {len(data):,} bytes; is its disk full?")
        return cid

    def add_if_absent(self, data: Data) -> str:
        """For a file that another node of this site may have stored. Asking costs a fifth of storing it again."""
        cid = cid_of(data)
        return cid if self.has_pinned([cid]) else self.add(data)

    def cat(self, cid: str, limit: int, timeout: float) -> memoryview:
        """The whole content of `cid`, from this site or its peers, if it has at most `limit` bytes."""
        self.prepare()
        with self._request("cat", [_checked(cid)], f"length={limit + 1}", timeout) as reply:
            size = int(reply.headers.get("x-content-length", 0))
            if size > limit:
                raise ProtocolError(f"{cid} is larger than the limit of {limit:,} bytes")
            content = read(reply, size)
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

        with ThreadPoolExecutor(_AT_ONCE) as threads:
            return list(compress(cids, threads.map(comes, cids)))

    def has_pinned(self, cids: Sequence[str]) -> bool:
        return self._succeeds("pin/ls", cids, _LOOK_UP_SECONDS, "type=recursive")

    def holds(self, cid: str) -> bool:
        """Whether its first block is at this site, pinned or not."""
        return self._succeeds("block/stat", [cid], _ASKING_SECONDS, "offline=true")

    def stored_bytes(self) -> int:
        with self._request("repo/stat", (), "size-only=true", _LOCAL_TIMEOUT) as reply:
            return int(_json(reply)["RepoSize"])

    def check_writable(self, timeout: float = _LOCAL_TIMEOUT) -> None:
        """Pinning what is pinned writes nothing, so the same small file is let go each time."""
        self.unpin(self.add(b"BGFL checks that it can write", timeout), timeout)

    def pin(self, cids: str | Sequence[str], timeout: float) -> None:
        """Keep one file or several at this site, fetching from peers what is not here yet."""
        wanted = [cids] if isinstance(cids, str) else cids
        if not self.has_pinned(wanted):  # another node of this site may have pinned them, and Kubo would start over
            self._call("pin/add", [*map(_checked, wanted)], timeout)

    def unpin(self, cid: str, timeout: float = _LOCAL_TIMEOUT) -> None:
        """Let `collect_garbage` remove `cid`. It need not be pinned."""
        try:
            self._call("pin/rm", [_checked(cid)], timeout)
        except UnavailableError as error:
            if "not pinned" not in str(error):
                raise

    def collect_garbage(self) -> None:
        """Remove from this site whatever is not pinned."""
        self._call("repo/gc", (), 10 * _LOCAL_TIMEOUT, "silent=true")

    def connect(self, peer: str, timeout: float = 5) -> None:
        """Connect to the multiaddress `peer` now, and again whenever the connection drops."""
        self.ask("swarm/peering/add", [peer], timeout)
        self.ask("swarm/connect", [peer], timeout)

    def connect_all(self, peers: Sequence[str], timeout: float = _DIAL_SECONDS) -> set[str]:
        """Those that answer at once. Kubo keeps dialling the others."""

        def answers(peer: str) -> bool:
            with suppress(UnavailableError):
                self.connect(peer, timeout)
                return True
            return False

        with ThreadPoolExecutor(_AT_ONCE) as threads:
            return set(compress(peers, threads.map(answers, peers)))

    def reaches(self, peer_id: str) -> bool:
        """Whether it has a connection with that Kubo, whichever of the two dialled, or knows how to make one."""
        with suppress(UnavailableError):
            self.ask("swarm/connect", [f"/p2p/{peer_id}"], _DIAL_SECONDS)
            return True
        return False

    def ask(
        self,
        command: str,
        arguments: Sequence[str] = (),
        timeout: float = _ASKING_SECONDS,
        options: Mapping[str, str] | None = None,
    ) -> Any:
        """For commands that name no content."""
        with self._request(command, arguments, urlencode(options or {}), timeout) as reply:
            return _json(reply)

    def _succeeds(self, command: str, cids: Sequence[str], timeout: float, options: str = "") -> bool:
        try:
            self._call(command, [*map(_checked, cids)], timeout, options)
        except UnavailableError:
            return False
        return True

    def _call(self, command: str, arguments: Sequence[str], timeout: float, options: str = "") -> None:
        self.prepare()
        with self._request(command, arguments, options, timeout) as reply:
            read(reply, MIB)

    @contextmanager
    def _request(
        self,
        command: str,
        arguments: Sequence[str],
        options: str,
        timeout: float,
        body: Sequence[Data] = (),
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[BaseHTTPResponse]:
        failed = f"IPFS at {self.url} could not {command} {', '.join(arguments)}".rstrip()
        timeout = max(timeout, 0.001)
        query = "".join(f"arg={quote(argument)}&" for argument in arguments) + f"timeout={timeout:.3f}s&{options}"
        try:
            with self._route.post(
                f"/api/v0/{command}?{query}", headers or {}, body, timeout + _GRACE, _REDIRECTS
            ) as reply:
                if reply.status != 200:
                    raise UnavailableError(f"{failed}: {_objection(reply, timeout)}")
                yield reply
        except ConnectionRefusedError as error:
            self._is_private = False  # another Kubo may take its place
            raise UnavailableError(f"{failed}: nothing answers there; is Kubo running?") from error
        except OSError as error:
            raise UnavailableError(f"{failed}: {reason(error)}") from error


def _checked(cid: str) -> str:
    """Kubo would also take a path or a DNS name, and another participant may have written this one."""
    cid_to_hash(cid)
    return cid


def _objection(reply: BaseHTTPResponse, timeout: float) -> str:
    if reply.status in (401, 403):
        return f"it answered HTTP {reply.status}; check the URL's password or BGFL_IPFS_TOKEN"
    if reply.headers.get("content-type") != "application/json":
        return f"it answered HTTP {reply.status}; is this Kubo's RPC port?"
    message = str(_json(reply).get("Message"))
    return message.replace("context deadline exceeded", f"not found within {timeout:g} s")


def _json(reply: BaseHTTPResponse) -> Any:
    try:
        return json.loads(bytes(read(reply, MIB)) or "null")
    except ValueError:
        raise ConnectionError("its answer is not JSON; is this Kubo's RPC port?") from None
