"""Looking for what keeps a site from working. It needs no password, and changes nothing."""

import shutil
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from bgfl.chain.client import NEEDS_UPGRADE, Chain
from bgfl.chain.connection import Connection
from bgfl.chain.state import Member, Role
from bgfl.ipfs.endpoints import RELAYED, Endpoints
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.tunnels import peer_id
from bgfl.keys.keystore import address_in
from bgfl.net.routes import Route, reason
from bgfl.node.site_file import SiteFile, read_site_file
from bgfl.protocol.base import FORMAT, Record
from bgfl.protocol.errors import BgflError, InputError, UnavailableError
from bgfl.protocol.limits import MIB
from bgfl.services.host_copy import HostCopy
from bgfl.services.journal_copies import bytes_behind

_SECONDS, _AT_ONCE = 5, 16
_LEAST_ROOM, _AMPLE_ROOM = 64 * MIB, 1024 * MIB
_MOST_SKEW_SECONDS = 3
_MOST_LAG_BYTES = MIB // 4


class Finding(Record):
    check: str
    result: Literal["ok", "note", "FAULT"]
    detail: str


class _NoteError(BgflError):
    """It does not keep this site from working."""


def examine(path: Path) -> list[Finding]:
    """What cannot be checked after a fault is left out."""
    return list(_Doctor(*read_site_file(path, may_offer_nothing=True)).findings())


def _tried(check: str, look: Callable[[], str]) -> Finding:
    try:
        return Finding(check=check, result="ok", detail=look())
    except _NoteError as error:
        return Finding(check=check, result="note", detail=str(error))
    except (BgflError, OSError) as error:
        return Finding(check=check, result="FAULT", detail=str(error))


class _Doctor:
    def __init__(self, site: SiteFile, connection: Connection) -> None:
        self._site, self._connection, self._account = site, connection, address_in(site.key)
        self._chain, self._kubo = Chain(connection), KuboClient(site.ipfs)
        self._endpoints, self._copy = (
            Endpoints(self._kubo, connection.relay),
            HostCopy(site.copy_folder, lambda: connection),
        )

    def findings(self) -> Iterator[Finding]:
        yield _tried("key", self._key)
        yield _tried("disk", self._disk)
        yield (ipfs := _tried("IPFS", self._ipfs))
        if self._connection.relay and ipfs.result == "ok":
            yield _tried("relay", self._relay)
        yield (chain := _tried("chain", self._chain_answers))
        if chain.result != "ok":
            return
        yield _tried("clock", self._clock)
        yield _tried("copy of the chain", self._copy_is_current)
        yield (admission := _tried("admission", self._admission))
        if admission.result != "ok" or ipfs.result != "ok":
            return
        members = self._chain.reader.state.members
        if Role.NODE in members[self._account].roles:
            yield _tried("node", self._own_node)
        others = [each for each in members.values() if each.roles and each.address != self._account]
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            yield from threads.map(lambda each: _tried(f"member {each.name}", lambda: self._member(each)), others)

    def _key(self) -> str:
        if self._site.key.stat().st_mode & 0o007:
            raise InputError(f"anyone on this machine can read {self._site.key}; run chmod 600 on it")
        return self._account

    def _disk(self) -> str:
        folders = (self._site.folder, self._site.ipfs_folder, self._site.copy_folder)
        existing = [next(each for each in (folder, *folder.parents) if each.exists()) for folder in folders]
        free, folder = min((shutil.disk_usage(folder).free, folder) for folder in existing)
        said = f"{free // MIB:,} MiB free in {folder}"
        if free < _AMPLE_ROOM:
            kind = InputError if free < _LEAST_ROOM else _NoteError
            raise kind(f"only {said}; `bgfl prune N` frees a task's old updates")
        return said

    def _ipfs(self) -> str:
        self._kubo.check_writable(_SECONDS)
        return f"{self._kubo.url} is private, and can write"

    def _relay(self) -> str:
        relay = str(self._connection.relay)
        where = ":".join(relay.split("/")[2:5:2])
        if not self._kubo.connect_all([relay], _SECONDS):
            raise UnavailableError(f"IPFS cannot reach {where}; the firewall must let this site connect out to it")
        return f"connected to {where}"

    def _chain_answers(self) -> str:
        if self._connection.format != FORMAT:
            raise InputError(NEEDS_UPGRADE)
        self._chain.reader.refresh()
        return f"chain {self._connection.chain_id} is at block {self._chain.reader.block:,}"

    def _clock(self) -> str:
        """Blocks tell no time while the chain is idle, but its server dates each answer, to the second."""
        with Route(self._connection.rpc, self._connection.certificate).post("", {}, [b"{}"], _SECONDS) as reply:
            now, date = time.time(), reply.headers.get("date", "")
        try:
            ahead = now - parsedate_to_datetime(date).timestamp() - 0.5
        except ValueError:
            raise _NoteError("the chain's server does not tell its time") from None
        if abs(ahead) > _MOST_SKEW_SECONDS:
            way = "ahead of" if ahead > 0 else "behind"
            raise InputError(f"it is {abs(ahead):,.0f} s {way} the chain's, which sets deadlines; use NTP at both")
        return f"within {_MOST_SKEW_SECONDS} s of the chain's"

    def _copy_is_current(self) -> str:
        if not self._copy.journal.exists():
            raise _NoteError("there is none; `bgfl site` keeps one of the bundled chain")
        if bytes_behind(self._copy.journal, self._chain.rpc) > _MOST_LAG_BYTES:
            raise UnavailableError(f"{self._copy.journal} has fallen behind; the site's log says why")
        return f"{self._copy.journal} is up to date"

    def _admission(self) -> str:
        own = self._chain.reader.state.members.get(self._account)
        if own is None or not own.roles:
            raise InputError(f"{self._account} is not admitted, or has been revoked; ask the administrator")
        return f"{own.name}, as {' and '.join(str(role.name).lower() for role in own.roles)}"

    def _own_node(self) -> str:
        site, own = self._site, self._chain.reader.state.members[self._account]
        if not _is_locked(site.folder / "lock"):
            why = "" if site.datasets else ", since the site offers no data. Each task waits for it to answer"
            _check_free(site.host, site.port)
            raise InputError(f"it is not running{why}")
        if not own.endpoint:
            raise _NoteError("it has no endpoint, so it never leads")
        return self._node_answers(own)

    def _member(self, member: Member) -> str:
        """Another's being down is no fault of this site's."""
        place = self._copy.with_newcomers().swarm.get(member.address)
        try:
            if place and place.peer and not self._kubo.reaches(peer_id(place.peer)):
                raise UnavailableError("this site's IPFS is not connected to its")
            said = self._node_answers(member) if member.endpoint else "it has no endpoint"
        except UnavailableError as error:
            raise _NoteError(str(error)) from None
        if member.address not in self._connection.swarm:
            raise _NoteError("your tasks do not invite it until you get the connection file again, with `bgfl join`")
        return f"IPFS is connected, and {said}" if place and place.peer else said

    def _node_answers(self, member: Member) -> str:
        way = "through the relay" if member.endpoint == RELAYED else f"at {member.endpoint}"
        try:
            with self._endpoints.route(member.address, member.endpoint).post("/", {}, [], _SECONDS) as reply:
                if reply.status != HTTPStatus.NOT_FOUND:
                    raise ConnectionError(f"something else answers there, with HTTP {reply.status}")
        except (OSError, ValueError) as error:
            raise UnavailableError(f"its node does not answer {way}: {reason(error)}") from None
        return f"its node answers {way}"


def _is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


def _check_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.getaddrinfo(host, port)[0][0]).close()
    except OSError as error:
        raise InputError(f"it is not running, and cannot listen on {host}:{port}: {error.strerror}") from None
