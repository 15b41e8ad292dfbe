"""The node: it follows the chain, and takes part in every task that its site allows."""

import logging
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from bgfl.chain.abi import RevertError
from bgfl.chain.client import NEEDS_UPGRADE, Chain
from bgfl.chain.connection import Connection
from bgfl.chain.state import Role, Survey, Task
from bgfl.ipfs.endpoints import RELAYED, Endpoints
from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.identity import Identity
from bgfl.leader.inbox import StepInbox
from bgfl.leader.session import TaskSession
from bgfl.node import surveys
from bgfl.node.anchor import Anchor
from bgfl.node.deadlines import overdue_call
from bgfl.node.disclosing import DisclosingChain
from bgfl.node.disclosures import DisclosureLog
from bgfl.node.loops import keep_running
from bgfl.node.participation import Participation
from bgfl.node.parts import NodeParts
from bgfl.node.rewinds import WaryReader
from bgfl.node.server import Endpoint
from bgfl.node.site import Site
from bgfl.node.site_watch import SiteWatch
from bgfl.protocol.base import FORMAT
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.services.hosts import own_address
from bgfl.split.edge import EdgeServer

log = logging.getLogger(__name__)

_WAIT_SECONDS = 0.5
_RETRY_SECONDS = 0.25
_IDLE_POLL_SECONDS = 0.25
_LOOKS_A_SECOND = 50
"""That the plain members of a large task take between them, at the chain and at its deadlines."""
_SHORTEST_LOOK_SECONDS, _LONGEST_LOOK_SECONDS = 1.0, 4.0
_OUTAGE_GRACE_SECONDS = 5.0
_PEERS_SECONDS, _TUNNELS_SECONDS = 3.0, 1.0


class Node:
    """With a `site_file` it has an operator: it follows that file, waits for approvals, and notes what it sends."""

    def __init__(
        self,
        site: Site,
        connection: Connection,
        identity: Identity,
        parts: NodeParts | None = None,
        site_file: Path | None = None,
    ) -> None:
        self._site, self._parts = site, parts or NodeParts()
        self._watch = SiteWatch(site_file, site) if site_file else None
        self._chain = (
            DisclosingChain(connection, identity, DisclosureLog(site.folder))
            if site_file
            else Chain(connection, identity)
        )
        self._chain.reader = WaryReader(connection, self._chain.rpc)
        self._kubo = KuboClient(site.ipfs, connection.ipfs_peers)
        self._endpoints = Endpoints(self._kubo, connection.relay)
        self._anchor = Anchor(site.folder, self._chain)
        self._participations: dict[int, Participation] = {}
        self._edge: EdgeServer | None = None
        self._seen_tasks = self._seen_surveys = 0
        self._stopped = threading.Event()
        self._chain_back_at = 0.0

    def run(self) -> None:
        """Returns after `stop`. Raises if the node cannot start, or once its key is revoked."""
        self._site.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with FileLock(self._site.folder / "lock", timeout=0):
                self._run()
        except Timeout:
            raise InputError(f"another node is already using {self._site.folder}") from None

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        server = Endpoint(self._site, self._inbox_for)
        server.start()
        try:
            if self._site.devices:
                self._edge = EdgeServer(self._site.devices, self._parts.meter)
            if self._chain.connection.relay:
                tunnels = partial(self._keep_tunnels, server.port)
                keep_running("tunnels", tunnels, lambda: not self._stopped.is_set(), self._stopped)
            while not self._is_introduced(server.port) and not self._stopped.wait(_RETRY_SECONDS):
                pass
            keep_running("deadlines", self._enforce_deadlines, lambda: not self._stopped.is_set(), self._stopped)
            keep_running("IPFS", self._keep_peers, lambda: not self._stopped.is_set(), self._stopped)
            while not self._stopped.is_set():
                self._follow_chain()
                self._rest()
        finally:
            self._stopped.set()
            for participation in self._participations.values():
                participation.close()
            server.stop()
            if self._edge:
                self._edge.close()

    def _is_introduced(self, port: int) -> bool:
        """A node that starts during an outage of the chain waits it out, as a running one does."""
        try:
            self._introduce(port)
        except UnavailableError as error:
            self._note_chain(error)
            return False
        self._chain_back_at = time.monotonic() + _OUTAGE_GRACE_SECONDS  # all may have been down with it
        return True

    def _introduce(self, port: int) -> None:
        site, chain = self._site, self._chain
        if chain.connection.format != FORMAT:
            raise InputError(NEEDS_UPGRADE)
        chain.reader.refresh()
        self._anchor.check()
        self._check_admitted()
        with suppress(UnavailableError):  # it may start later, and is checked then
            self._kubo.prepare()
        endpoint = f"http://{site.host}:{port}" if site.endpoint is None else site.endpoint
        own = chain.reader.state.members[chain.identity.address]
        if own.endpoint != endpoint or not own.encryption_key:
            chain.announce(endpoint)
        where = {RELAYED: "behind the relay", "": "with no endpoint"}.get(endpoint, f"at {endpoint}")
        log.info("node %s is ready %s", chain.identity.address, where)

    def _check_admitted(self) -> None:
        address = self._chain.identity.address
        if not self._chain.reader.state.has_role(address, Role.NODE):
            raise InputError(f"{address} is not admitted as a node, or has been revoked; ask the administrator")

    def _follow_chain(self) -> None:
        try:
            tasks = self._chain.reader.refresh(_WAIT_SECONDS if self._must_keep_up() else 0).tasks
            self._anchor.check()
        except UnavailableError as error:
            self._note_chain(error)
            self._stopped.wait(_RETRY_SECONDS)
            return
        self._note_chain(None)
        self._check_admitted()
        self._follow_site_file()
        while self._seen_surveys < len(asked := self._chain.reader.state.surveys):
            self._seen_surveys += 1
            self._answer(asked[self._seen_surveys])
        while self._seen_tasks < len(tasks):
            self._seen_tasks += 1
            if not (task := tasks[self._seen_tasks]).is_over:
                self._take_up(task)
        for number in [number for number in self._participations if tasks[number].is_over]:
            self._participations.pop(number).close()
            log.info("task %d: %s, because %s", number, tasks[number].state.name.lower(), tasks[number].reason)

    def _take_up(self, task: Task) -> None:
        self._participations[task.number] = Participation(
            self._site,
            self._chain,
            self._kubo,
            self._parts,
            task,
            self._edge,
            self._endpoints,
            has_operator=self._watch is not None,
        )

    def _follow_site_file(self) -> None:
        """A task that the node has joined keeps the settings that it began with. Any other is considered again."""
        if self._watch:
            self._site = self._watch.current()
        for earlier in [each for each in self._participations.values() if each.left_out_by]:
            if earlier.left_out_by is not self._site and not earlier.task.is_over:
                earlier.close()
                self._take_up(earlier.task)

    def _answer(self, survey: Survey) -> None:
        def is_awaited() -> bool:
            return surveys.is_awaited(survey, self._chain.identity.address) and not self._stopped.is_set()

        if is_awaited():
            answer = partial(surveys.answer, self._site, self._chain, self._kubo, survey)
            keep_running(f"survey {survey.number}", answer, is_awaited, self._stopped)

    def _note_chain(self, fault: UnavailableError | None) -> None:
        if fault and time.monotonic() > self._chain_back_at:
            log.warning("%s", fault)
        if fault:
            self._chain_back_at = time.monotonic() + _OUTAGE_GRACE_SECONDS
        for participation in self._participations.values():
            if participation.at_work:
                participation.at_work[1].note_reach("the chain", is_reached=fault is None)

    def _must_keep_up(self) -> bool:
        return any(participation.is_in_a_hurry for participation in self._participations.values())

    def _rest(self) -> None:
        """A plain member reads the chain when its leader gives it work, and may learn then that it is needed."""
        if not self._must_keep_up():
            is_at_work = any(each.at_work for each in self._participations.values())
            with self._chain.reader.changed:
                self._chain.reader.changed.wait_for(
                    self._must_keep_up, self._seconds_between_looks() if is_at_work else _IDLE_POLL_SECONDS
                )

    def _seconds_between_looks(self) -> float:
        seats = min((len(each.task.seats) for each in list(self._participations.values())), default=0)
        return min(_LONGEST_LOOK_SECONDS, max(_SHORTEST_LOOK_SECONDS, seats / _LOOKS_A_SECOND))

    def _keep_peers(self) -> None:
        """Also while this node needs no file, since other sites may need one of its."""
        if not self._stopped.wait(_PEERS_SECONDS):
            self._kubo.prepare()

    def _keep_tunnels(self, port: int) -> None:
        tunnels = self._endpoints.tunnels
        tunnels.refresh()
        if self._site.endpoint == RELAYED:
            tunnels.offer(self._chain.identity.address, "node", port, own_address(self._site.host))
        self._stopped.wait(_TUNNELS_SECONDS)

    def _enforce_deadlines(self) -> None:
        """After an outage, those who were cut off first get a moment to act."""
        if self._stopped.wait(self._seconds_between_looks()) or time.monotonic() < self._chain_back_at:
            return
        with self._chain.reader.changed:
            calls = [overdue_call(self._chain, each.task) for each in list(self._participations.values())]
        for call in filter(None, calls):
            with suppress(RevertError):
                call()
            self._chain.reader.refresh()

    def _inbox_for(self, task: int) -> tuple[TaskSession, StepInbox] | None:
        participation = self._participations.get(task)
        return participation.at_work if participation else None
