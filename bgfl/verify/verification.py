"""The check of one submission, as voters and auditors make it."""

from dataclasses import dataclass

from bgfl.chain.state import Submission
from bgfl.protocol import codecs
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.ledger import LedgerRecord
from bgfl.protocol.merging import apply_change
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.weighting import with_momentum
from bgfl.verify.aggregation import TurnAggregation
from bgfl.verify.appeals import check_header
from bgfl.verify.context import TaskContext
from bgfl.verify.faults import FaultError


@dataclass(frozen=True)
class Verified:
    record: LedgerRecord
    change: Tensors | None
    doubts: list[str]


def verify(context: TaskContext, submission: Submission, *, full: bool, keeps: bool = False) -> Verified:
    """Raises `FaultError` for what is the leader's fault, and `UnavailableError` for what cannot be fetched.

    Without `full`, the members' updates are neither fetched nor judged again. One who `keeps` the group's model
    stores what it computed, and so need not fetch it.
    """
    try:
        return _verify(context, submission, full, keeps)
    except ProtocolError as error:
        raise FaultError(str(error)) from None


def merged(context: TaskContext, submission: Submission, change: Tensors) -> Tensors:
    """The next version: head + α·(group − base), and any momentum."""
    head, momentum = context.model(submission.head), context.settings.momentum
    weights = apply_change(context.manifest, head, change, submission.alpha)
    if momentum and submission.head:
        weights = with_momentum(context.manifest, weights, head, context.model(submission.head - 1), momentum)
    try:
        context.manifest.check(weights)
    except ProtocolError as error:
        raise FaultError(f"in the merged model, {error}") from None
    return weights


def _verify(context: TaskContext, submission: Submission, full: bool, keeps: bool) -> Verified:
    turn, record = submission.turn, context.store.record(submission.record)
    _check_form(context, submission, record)
    aggregation = TurnAggregation(context, turn)
    weight, change = max(sum(step.weights.values()) for step in record.steps), None
    if full:
        for step in record.steps:
            aggregation.add_step([entry.update for entry in step.entries], step.head, step)
    if weight:
        computed = aggregation.encoded_change()
        is_stored = (
            keeps
            and computed
            and context.store.keys.is_current
            and context.store.keep(computed, context.store.keys.current) == submission.change
        )
        payload = computed if computed and is_stored else context.store.get(submission.change)
        if full and payload != computed:
            raise FaultError("the group's model is not the average of the updates that were kept")
        change = codecs.decode(context.manifest, payload)
        weight, _ = aggregation.screen_whole(change, weight, record.steps[-1].head, record.whole_readings)
    if submission.weight != min(weight, submission.weight_allowed):
        raise FaultError(f"the submission claims weight {submission.weight}, but its record gives {weight}")
    return Verified(record, change if submission.weight else None, aggregation.doubts)


def _check_form(context: TaskContext, submission: Submission, record: LedgerRecord) -> None:
    turn = submission.turn
    if (record.scope, record.group, record.turn) != (context.scope, turn.group, turn.number):
        raise FaultError(f"the record is not that of turn {turn.number} of group {turn.group}")
    if record.previous != turn.previous_record:
        raise FaultError("the record does not link to its group's previous one")
    if len(record.steps) != context.settings.step.count:
        raise FaultError(f"the record has {len(record.steps)} steps, not {context.settings.step.count}")
    latest: dict[int, tuple[int, int]] = {}
    for number, step in enumerate(record.steps):
        if not turn.base <= step.head <= submission.head_when_submitted:
            raise FaultError(f"step {number + 1} was judged against version {step.head}, which was not the head")
        seats = [entry.update.seat for entry in step.entries]
        if seats != sorted(set(seats)):
            raise FaultError(f"step {number + 1} lists its updates twice or out of order")
        for entry in step.entries:
            check_header(context, turn, entry.update.header, number)
            order = entry.update.header.message.place.order
            if order <= latest.get(entry.update.seat, (0, 0)):
                raise FaultError(f"the update of seat {entry.update.seat} is replayed from an earlier step")
            latest[entry.update.seat] = order
    judged = {entry.update.seat for entry in record.entries}
    for seat, member in turn.members.items():
        if member.appeal and seat not in judged and seat not in record.void_appeals:
            raise FaultError(f"the record omits the update that seat {seat} posted on chain")
    if submission.judgements != record.judgements(turn):
        raise FaultError("the verdicts on chain are not those of the record")
