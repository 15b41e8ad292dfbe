"""A node's part in one task, from deciding whether to join it to its end."""

import logging
import threading
import time
from collections.abc import Callable
from functools import lru_cache, partial

from bgfl.chain.abi import RevertError
from bgfl.chain.authorship import check_signed
from bgfl.chain.client import Chain
from bgfl.chain.state import State, Task
from bgfl.data.rows import Rows
from bgfl.ipfs.endpoints import Endpoints
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.spool import Spool
from bgfl.ipfs.store import TaskStore, fetch_specification
from bgfl.keys.keyring import KeyRing
from bgfl.leader import rota
from bgfl.leader.inbox import StepInbox
from bgfl.leader.session import TaskSession
from bgfl.node.devices import CrewTrainer, gather_crew
from bgfl.node.disclosing import DisclosedTrainer, DisclosingChain
from bgfl.node.folder import TaskFolder
from bgfl.node.joining import (
    CannotJoinError,
    NeedsApprovalError,
    asks_for_masks,
    check_can_follow,
    check_columns,
    claimed_rows,
    hold_out_for,
    load_rows,
    make_claim,
    offered_dataset,
    own_file,
)
from bgfl.node.links import Link, OwnLink
from bgfl.node.loops import keep_running
from bgfl.node.mobility import note_position, settle
from bgfl.node.parts import NodeParts
from bgfl.node.privacy import BudgetedTrainer, check_budget, check_terms, ledger_of
from bgfl.node.private_scoring import PrivateScorer
from bgfl.node.rekeying import rekey_when_due
from bgfl.node.site import Site
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.task import Specification
from bgfl.split.crew import Crew
from bgfl.split.edge import EdgeServer
from bgfl.verify.context import TaskContext

log = logging.getLogger(__name__)

_PIN_SECONDS = 300
_DECLINING_SECONDS = 3


class Participation:
    def __init__(
        self,
        site: Site,
        chain: Chain,
        kubo: KuboClient,
        parts: NodeParts,
        task: Task,
        edge: EdgeServer | None,
        endpoints: Endpoints,
        *,
        has_operator: bool,
    ) -> None:
        self.task, self._has_operator = task, has_operator
        self._edge, self._endpoints = edge, endpoints
        self.left_out_by: Site | None = None
        """The settings under which it could not join."""
        self._crew: Crew | None = None
        self.at_work: tuple[TaskSession, StepInbox] | None = None
        self._site, self._chain, self._kubo, self._parts = site, chain, kubo, parts
        self._address = chain.identity.address
        self._scope = chain.connection.scope(task.number)
        self._folder = TaskFolder(site.folder, self._scope)
        self._closed = threading.Event()
        self._is_settled = False
        keep_running(f"task {task.number}", self._take_part, self._is_undecided, self._closed)

    @property
    def is_in_a_hurry(self) -> bool:
        """Whether others wait on this node's reading the chain. A plain member hears the news from its leader."""
        if self.at_work is None:
            return self.task.state == State.OPEN and not self._is_settled
        session = self.at_work[0]
        return session.leads or rota.is_on_call(self.task, session.seat)

    def close(self) -> None:
        self._closed.set()
        with self._chain.reader.changed:
            self._chain.reader.changed.notify_all()
        if self._crew is not None:
            self._crew.close()
        if self.task.is_over:
            self._folder.clear()

    def _is_undecided(self) -> bool:
        return not self._is_settled and not self._closed.is_set() and not self.task.is_over

    def _take_part(self) -> None:
        task, reader = self.task, self._chain.reader
        try:
            specification, rows = self._join()
        except CannotJoinError as error:
            log.warning("task %d: cannot take part: %s. %s", task.number, error, error.detail)
            self.left_out_by = self._site
            if isinstance(error, NeedsApprovalError) and self._address in error.invited:
                self._wait_for_operator()
            if not self._is_undecided():
                return
            if self._address not in task.claims and task.declined.get(self._address) != str(error):
                self._chain.decline(task.number, str(error))
            self._is_settled = True
            return
        with reader.changed:
            reader.changed.wait_for(lambda: self._is_seated() or not self._is_undecided())
        if self._is_undecided():
            self._start_work(specification, rows)
            self._is_settled = True

    def _wait_for_operator(self) -> None:
        """To decline now would end the join window. A change of the site file closes this participation."""
        seconds = self.task.join_by - _DECLINING_SECONDS - time.time()
        if self._has_operator and self.task.state == State.OPEN and seconds > 0:
            log.warning("task %d: waiting %.0f s for `bgfl approve %d`", self.task.number, seconds, self.task.number)
            self._closed.wait(seconds)

    def _is_seated(self) -> bool:
        return self.task.state == State.RUNNING and self._address in self.task.seat_of

    def _join(self) -> tuple[Specification, Rows | Crew]:
        task = self.task
        dataset = offered_dataset(self._site, task.label.dataset, task.publisher)
        try:
            check_signed(self._chain, task)
        except ProtocolError as error:
            raise CannotJoinError("it cannot confirm that the publisher signed the task", error) from None
        try:
            specification = fetch_specification(self._kubo, task.specification)
        except ProtocolError as error:
            raise CannotJoinError("it cannot read the task's specification", error) from None
        check_can_follow(self._site, task, specification)
        check_terms(self._site, task, specification)
        masks = asks_for_masks(dataset, task, specification.settings)
        secret = self._chain.identity.sign("tolerances", self._scope.to_bytes())  # never sent
        schema = specification.data_schema
        check_columns(dataset, schema.data, (column.name for column in schema.columns))
        rows: Rows | Crew
        if task.label.scored_by == "sites":
            rows = load_rows(own_file(dataset), specification, secret, hold_out_for(self._chain, task, dataset))
        else:
            rows = load_rows(dataset.path, specification, secret) if dataset.path else self._gather(specification)
        if self._address not in self._chain.reader.refresh().task(task.number).claims:
            check_budget(self._site, task, self._scope, specification, claimed_rows(rows))
            note_position(self._folder, self._site.position)
            try:
                self._chain.join(task.number, self._parts.claim(make_claim(self._site, self._chain, rows, masks=masks)))
            except RevertError as error:
                if error.name in ("LatencyTooHigh", "ReputationTooLow"):
                    raise CannotJoinError(error.meaning) from None
                raise
            skipped = f"; {rows.skipped} had no target" if isinstance(rows, Rows) else " on its devices"
            log.info("task %d: joined with %d rows%s", task.number, len(rows), skipped)
        return specification, rows

    def _gather(self, specification: Specification) -> Crew:
        assert self._edge is not None
        if self._crew is None:
            self._crew = gather_crew(self._edge, self.task, specification, self._parts.announce)
        return self._crew

    def _new_line(self, session: TaskSession, inbox: StepInbox) -> Callable[[int], Link]:
        """To whichever seat leads, for one thread."""
        own, parts = session.seat.number, self._parts

        @lru_cache(maxsize=1)  # so that the line to a former leader is closed
        def link_at(leading: int, endpoint: str) -> Link:
            return OwnLink(session, inbox) if leading == own else parts.link(session, endpoint, parts.meter)

        def link_to(leading: int) -> Link:
            member = session.chain.reader.state.members[session.task.seats[leading].account]
            return link_at(leading, "" if leading == own else self._endpoints.url(member.address, member.endpoint))

        return link_to

    def _start_work(self, specification: Specification, rows: Rows | Crew) -> None:
        task, chain, parts = self.task, self._chain, self._parts
        asks_for_masks(self._site.datasets[task.label.dataset], task, specification.settings)  # now that it is settled
        keys = KeyRing.from_bytes(chain.identity.open(task.sealed_keys[self._address]), task.epochs, chain.identity)
        store = TaskStore(self._kubo, keys, specification, parts.meter, Spool(self._site.folder))
        seat = task.seats[task.seat_of[self._address]]
        context = TaskContext(task, self._scope, store, rows if isinstance(rows, Rows) else None)
        session = TaskSession(chain, context, seat, self._closed)
        settle(session, self._folder, self._site.position)
        inbox = StepInbox(session)
        leader = parts.leader(session, inbox)

        masker = parts.masker(session, self._new_line(session, inbox), self._folder) if task.is_masked else None
        trainer = parts.trainer(session, rows) if isinstance(rows, Rows) else CrewTrainer(session, rows)
        if specification.settings.privacy.guarantee:
            ledger = ledger_of(self._site, task.label.dataset)
            trainer = BudgetedTrainer(trainer, ledger, self._scope, specification, claimed_rows(rows))
        if isinstance(chain, DisclosingChain):
            trainer = DisclosedTrainer(trainer, chain, task)
        roles: dict[str, Callable[[], None]] = {
            "member": parts.member(session, trainer, self._new_line(session, inbox), self._folder, masker).serve,
            "leader": leader.serve,
            "voter": parts.voter(session, leader).serve,
            "witness": leader.witness.serve,
            "keys": partial(rekey_when_due, session),
        }
        if masker:
            roles["masker"] = masker.serve
        self.at_work = session, inbox
        for role, serve in roles.items():
            keep_running(f"task {task.number} {role}", serve, lambda: session.is_active, self._closed)
        if task.label.scored_by == "sites" and isinstance(rows, Rows):
            ledger = ledger_of(self._site, task.label.dataset)
            scorer = PrivateScorer(session, rows.held_out, ledger) if task.label.privacy else parts.scorer(session)
            keep_running(f"task {task.number} scores", scorer.serve, scorer.is_active, scorer.stopped)
        log.info("task %d: at work in seat %d of group %d", task.number, seat.number, seat.group)
        self._is_settled = True
        for cid in filter(
            None, (task.specification, task.validation, task.versions[0].model.cid, specification.frozen)
        ):
            self._kubo.pin(cid, _PIN_SECONDS)  # so that the publisher can go offline
