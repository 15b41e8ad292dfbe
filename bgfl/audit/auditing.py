"""An audit of one task, from the chain and IPFS alone."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from bgfl.audit.governance import GovernanceCheck
from bgfl.audit.report import AuditReport, Finding, Notes, unsaid
from bgfl.audit.rerun import rerun, served_journal
from bgfl.chain.authorship import check_signed
from bgfl.chain.client import Chain
from bgfl.chain.connection import Connection
from bgfl.chain.fold.event import Event
from bgfl.chain.history import History
from bgfl.chain.state import Task
from bgfl.ipfs.store import TaskStore
from bgfl.protocol.errors import InputError, ProtocolError, UnavailableError
from bgfl.protocol.trust import CodeTrust

if TYPE_CHECKING:
    from bgfl.learning.export import Exported

_NEEDS_KEY = "signatures, ledger links, verdicts, group averages and the versions' weights, which need the task's key"
_ATTESTED = "the scores, and what leaders saw on their own rows, which the sites attest and nobody can measure again"
_NEEDS_UPDATES = "verdicts and group averages, which need the members' updates"
_NEEDS_JOURNAL = "the transactions, which were not run again since the endpoint is not the bundled chain's"

type OpenStore = Callable[[Task], TaskStore | None]
"""Gives None where the auditor has no key."""


def audit(
    connection: Connection,
    number: int,
    open_store: OpenStore,
    trust: CodeTrust | None = None,
    *,
    updates: bool = True,
    model: Path | None = None,
    note: Notes = unsaid,
) -> AuditReport:
    """Without `updates`, members' updates are not fetched. `model` is a folder that was exported from the task."""
    current = Audit(connection, number, note)
    current.load_model(model)
    if task := current.read_endpoint():
        current.check_files(task, open_store, trust, updates=updates)
    return current.report()


class Audit:
    def __init__(self, connection: Connection, number: int, note: Notes) -> None:
        self._connection, self._number, self._note = connection, number, note
        self._checked: Counter[str] = Counter()
        self._findings: list[Finding | None] = []
        self._unchecked: list[str] = []
        self._doubts: list[str] = []
        self._with_key = False
        self._model: tuple[Path, Exported] | None = None

    def fail(self, where: str, fault: object, signers: dict[str, str] | None = None) -> None:
        """For what is wrong with no one submission."""
        self._findings.append(Finding(submission=0, where=where, fault=str(fault), signers=signers or {}))

    def load_model(self, folder: Path | None) -> None:
        if folder:
            from bgfl.learning.export import load_export

            try:
                self._model = folder, load_export(folder)
            except InputError as error:
                self.fail("the folder's model", error)

    def read_endpoint(self) -> Task | None:
        """Where the endpoint serves a journal, what it tells nodes must be what the journal gives."""
        chain, told = Chain(self._connection), list[Event]()
        governance = GovernanceCheck(chain.reader.state, self._number)
        chain.reader.before_event += [told.append, governance]
        task = chain.reader.refresh().task(self._number)
        if journal := served_journal(chain.rpc):
            return self.read_journal(journal, told)
        self._unchecked.append(_NEEDS_JOURNAL)
        self._take(governance)
        self._check_anchor(lambda block: chain.rpc.block(block)["hash"] if block <= chain.reader.block else None)
        try:
            check_signed(chain, task)
        except ProtocolError as error:
            self.fail("the task as published", error)
            return None
        return task

    def read_journal(self, lines: Iterable[bytes], told: list[Event] | None = None) -> Task | None:
        history, events = History(self._connection), list[Event]()
        governance = GovernanceCheck(history.state, self._number)
        history.before_event += [events.append, governance]
        try:
            with rerun(lines, self._connection, self._note) as chain:
                chain.fill(history)
                self._checked["transactions"] = chain.transactions
                self._check_anchor(chain.block_hash)
            if lie := next((event for at, event in enumerate(told or ()) if events[at : at + 1] != [event]), None):
                raise ProtocolError(f"its endpoint reports an event, {lie.name}, that block {lie.block} does not have")
            if self._number not in history.state.tasks:
                raise ProtocolError(f"the journal ends before task {self._number} is published")
        except ProtocolError as error:
            self.fail("the chain", error)
            return None
        self._take(governance)
        return history.state.task(self._number)

    def check_files(self, task: Task, open_store: OpenStore, trust: CodeTrust | None, *, updates: bool) -> None:
        self._unchecked += [_ATTESTED] * (task.label.scored_by == "sites")
        try:
            store = open_store(task)
        except (ProtocolError, UnavailableError) as error:
            return self.fail("the specification", f"it is missing or damaged: {error}", {task.publisher: "publisher"})
        if store is None:
            return self._unchecked.append(_NEEDS_KEY)
        from bgfl.audit.replay import Replay  # only this part needs PyTorch
        from bgfl.verify.context import TaskContext

        (trust or CodeTrust()).check(store.specification, task.publisher)
        replay = Replay(TaskContext(task, self._connection.scope(task.number), store), self._note, updates=updates)
        self._findings.append(replay.first_fault())
        self._checked, self._doubts, self._with_key = replay.checked + self._checked, replay.doubts, True
        self._unchecked += [_NEEDS_UPDATES] * (not updates)
        if sealed := replay.first_sealed:
            self._unchecked.append(f"submissions from {sealed.number} on, whose key this member was not given")
        return self._check_model(task, store)

    def report(self) -> AuditReport:
        finding = min(filter(None, self._findings), key=lambda each: each.submission, default=None)
        return AuditReport(
            task=self._number,
            passed=finding is None,
            with_key=self._with_key,
            checked=dict(self._checked),
            unchecked=tuple(self._unchecked),
            doubts=tuple(self._doubts),
            finding=finding,
        )

    def _take(self, governance: GovernanceCheck) -> None:
        self._checked += governance.checked
        self._findings.append(governance.finding)

    def _check_anchor(self, block_hash: Callable[[int], str | None]) -> None:
        said = self._model[1].provenance if self._model else None
        if said and said.block is not None and block_hash(said.block) != said.block_hash:
            self.fail("the chain", f"block {said.block} is not what it was when the model was exported")

    def _check_model(self, task: Task, store: TaskStore) -> None:
        from bgfl.audit.exported import check_export

        if self._model and not any(self._findings):
            try:
                check_export(*self._model, task, self._connection.scope(task.number), store)
                self._checked["exported models"] += 1
            except (ProtocolError, UnavailableError) as error:
                self.fail("the folder's model", error)
