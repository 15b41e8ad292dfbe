"""A client for the RPC port of this site's own Kubo."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from urllib.parse import urlencode

import urllib3

from bgfl.protocol.cid import cid_to_hash
from bgfl.protocol.errors import InputError, ProtocolError, UnavailableError

# Everything that shapes a CID is spelled out, so that sites agree whatever their Kubo's defaults are.
_ADD_OPTIONS = {
    "cid-version": "1",
    "hash": "sha2-256",
    "raw-leaves": "false",
    "chunker": "size-1048576",
    "max-file-links": "174",
    "trickle": "false",
    "pin": "true",
    "quieter": "true",
}
_LOCAL_TIMEOUT = 120.0  # for work that needs no peer
_GRACE = 0.5  # lets Kubo's own time-out, which names the cause, come first
_READ_SIZE = 1 << 20


class KuboClient:
    """Safe to share between threads. Every call has a time limit, and fails with a BgflError."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        try:
            self._pool = urllib3.connection_from_url(self.url, maxsize=16, retries=False)
        except urllib3.exceptions.LocationValueError as error:
            raise InputError(f"{url!r} is not the address of an IPFS node, such as http://127.0.0.1:5001") from error

    def add(self, data: bytes) -> str:
        """Store and pin `data`. The same bytes get the same CID at every site."""
        boundary = secrets.token_hex(16)
        opening = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename=""\r\n\r\n'.encode()
        parts = [opening, data, f"\r\n--{boundary}--\r\n".encode()]  # sent in turn, so a large model is not copied
        headers = {
            "Content-Type": f"multipart/form-data; boundary={boundary}",
            "Content-Length": str(sum(map(len, parts))),
        }
        with self._request("add", _ADD_OPTIONS, _LOCAL_TIMEOUT, parts, headers) as response:
            answer = response.read()
        if b'"Hash"' not in answer:  # Kubo had already sent its status when it failed
            raise UnavailableError(f"IPFS at {self.url} could not store {len(data):,} bytes; is its disk full?")
        return str(json.loads(answer)["Hash"])

    def cat(self, cid: str, limit: int, timeout: float) -> bytes:
        """The whole content of `cid`, from this site or its peers, if it has at most `limit` bytes."""
        deadline = time.monotonic() + timeout + _GRACE
        with self._request("cat", {"arg": _checked(cid), "length": str(limit + 1)}, timeout) as response:
            size = int(response.headers.get("X-Content-Length", 0))
            if size > limit:
                raise ProtocolError(f"{cid} is larger than the limit of {limit:,} bytes")
            chunks, received = [], 0
            while received <= size and time.monotonic() < deadline and (chunk := response.read(_READ_SIZE)):
                chunks.append(chunk)
                received += len(chunk)
            # Kubo checks each block's hash, but reports a missing or damaged one only by ending early.
            if received != size:
                raise UnavailableError(
                    f"IPFS at {self.url} gave {received:,} of the {size:,} bytes of {cid}: "
                    f"a block is damaged, or no peer supplied it within {timeout:g} s"
                )
        return b"".join(chunks)

    def pin(self, cids: str | Sequence[str], timeout: float) -> None:
        """Keep one file or several at this site, fetching from peers what is not here yet."""
        self._call("pin/add", {"arg": _checked(cids) if isinstance(cids, str) else [*map(_checked, cids)]}, timeout)

    def unpin(self, cid: str) -> None:
        """Let `collect_garbage` remove `cid`. It need not be pinned."""
        try:
            self._call("pin/rm", {"arg": _checked(cid)}, _LOCAL_TIMEOUT)
        except UnavailableError as error:
            if "not pinned" not in str(error):
                raise

    def collect_garbage(self) -> None:
        """Remove from this site whatever is not pinned."""
        self._call("repo/gc", {"silent": "true"}, 10 * _LOCAL_TIMEOUT)

    def connect(self, peer: str, timeout: float = 5) -> None:
        """Connect to the multiaddress `peer` now, and again whenever the connection drops."""
        self._call("swarm/peering/add", {"arg": peer}, timeout)
        self._call("swarm/connect", {"arg": peer}, timeout)

    def _call(self, command: str, options: Mapping[str, Sequence[str]], timeout: float) -> None:
        with self._request(command, options, timeout) as response:
            response.read()

    @contextmanager
    def _request(
        self,
        command: str,
        options: Mapping[str, Sequence[str]],
        timeout: float,
        body: list[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        failed = f"IPFS at {self.url} could not {command} {options.get('arg', '')}".rstrip()
        timeout = max(timeout, 0.001)
        path = f"/api/v0/{command}?{urlencode({**options, 'timeout': f'{timeout:.3f}s'}, doseq=True)}"
        try:
            response = self._pool.urlopen("POST", path, body, headers, timeout=timeout + _GRACE, preload_content=False)
            try:
                if response.status != 200:
                    raise UnavailableError(f"{failed}: {_reason(response, timeout)}")
                yield response
            finally:
                response.close()  # a response that was read to its end has already given its connection back
                response.release_conn()
        except urllib3.exceptions.NewConnectionError as error:
            raise UnavailableError(f"{failed}: nothing answers there; is Kubo running?") from error
        except urllib3.exceptions.HTTPError as error:
            raise UnavailableError(f"{failed}: {error}") from error


def _checked(cid: str) -> str:
    """Kubo would also take a path or a DNS name, and another participant may have written this one."""
    cid_to_hash(cid)
    return cid


def _reason(response: urllib3.BaseHTTPResponse, timeout: float) -> str:
    if response.headers.get("Content-Type") != "application/json":
        return f"it answered HTTP {response.status}; is this Kubo's RPC port?"
    return str(response.json().get("Message")).replace("context deadline exceeded", f"not found within {timeout:g} s")
