"""An audit of one task, from the chain and IPFS alone."""

from collections.abc import Callable

from bgfl.audit.governance import GovernanceCheck
from bgfl.audit.report import AuditReport, Finding
from bgfl.chain.client import Chain
from bgfl.chain.connection import Connection
from bgfl.chain.state import Task
from bgfl.ipfs.store import TaskStore
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.trust import CodeTrust

_NEEDS_KEY = "signatures, ledger links, verdicts, group averages and the versions' weights, which need the task's key"
_NEEDS_UPDATES = "verdicts and group averages, which need the members' updates"


def audit(
    connection: Connection,
    number: int,
    open_store: Callable[[Task], TaskStore | None],
    trust: CodeTrust | None = None,
    *,
    updates: bool = True,
) -> AuditReport:
    """`open_store` gives None where the auditor has no key. Without `updates`, members' updates are not fetched."""
    reader = Chain(connection).reader
    governance = GovernanceCheck(reader.state, number)
    reader.before_event.append(governance)
    task = reader.refresh().task(number)
    checked, findings, doubts, store = governance.checked, [governance.finding], [], None
    try:
        store = open_store(task)
    except (ProtocolError, UnavailableError) as error:
        fault, signers = f"it is missing or damaged: {error}", {task.publisher: "publisher"}
        findings.append(Finding(submission=0, where="the specification", fault=fault, signers=signers))
    if store:
        from bgfl.audit.replay import Replay  # only this part needs PyTorch
        from bgfl.verify.context import TaskContext

        (trust or CodeTrust()).check(store.specification, task.publisher)
        replay = Replay(TaskContext(task, connection.scope(number), store), updates=updates)
        findings.append(replay.first_fault())
        checked, doubts = replay.checked + checked, replay.doubts
    finding = min(filter(None, findings), key=lambda each: each.submission, default=None)
    return AuditReport(
        task=number,
        passed=finding is None,
        with_key=store is not None,
        checked=dict(checked),
        unchecked=(_NEEDS_KEY,) if store is None else () if updates else (_NEEDS_UPDATES,),
        doubts=tuple(doubts),
        finding=finding,
    )
