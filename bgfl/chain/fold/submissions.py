"""Submissions, and the versions, credits and rounds that come of them."""

from bgfl.chain.fold.event import Event, Handlers, model_of
from bgfl.chain.state import (
    CreditChange,
    Ending,
    Outcome,
    State,
    Submission,
    Task,
    Version,
    best_of,
)
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.formulas import member_weight
from bgfl.protocol.ledger import ABSENT, Judgement, unpack_judgements
from bgfl.protocol.turn import MAX_LAG

_RECENT_RECORDS = 8


def _submitted(task: Task, event: Event) -> None:
    group, judgements = task.groups[event["group"]], unpack_judgements(event["judgements"])
    assert group.turn is not None
    judged = (task.seats[judgement.seat] for judgement in judgements if judgement.verdict != ABSENT)
    group.pending = Submission(
        number=event["submission"],
        turn=group.turn,
        record=cid_from_hash(event["record"]),
        change=cid_from_hash(event["change"]),
        weight=event["weight"],
        weight_allowed=sum(member_weight(task.rules.credit_rule, seat.rows, seat.credit) for seat in judged),
        judgements=judgements,
        head_when_submitted=task.head.number,
        submitted=event["time"],
        transaction=event.transaction,
    )
    task.submissions.append(group.pending)


def propose(task: Task, event: Event) -> Submission:
    submission: Submission = task.submissions[event["submission"] - 1]
    submission.head, submission.alpha = task.head.number, event["alpha"]
    task.groups[submission.turn.group].live = True
    return submission


def _accepted(task: Task, event: Event) -> None:
    submission = accept(task, event)
    group = task.groups[submission.turn.group]
    if submission.weight or not group.submitted_this_round or not others_contribute(task):
        task.counted += 1
        group.versions += 1
    group.submitted_this_round += 1
    if submission.weight:
        task.head.round = task.progress
    for seat in (task.seats[judgement.seat] for judgement in submission.judgements):
        if submission.turn.number > seat.appealed_in + MAX_LAG:
            seat.appeal = None


def accept(task: Task, event: Event) -> Submission:
    submission = decide(task, event, Outcome.ACCEPTED)
    task.accepted.append(submission)
    group = task.groups[submission.turn.group]
    group.weight, group.live, group.last_record = submission.weight, submission.weight > 0, submission.record
    task.recent_records = (*task.recent_records, submission.record)[-min(_RECENT_RECORDS, 2 * len(task.groups)) :]
    if submission.weight:
        submission.version, model, score = len(task.versions), model_of(event["model"]), event["score"]
        task.versions.append(
            Version(submission.version, model, score, submission.number, event.transaction, event.block, event["time"])
        )
        task.top_scorer = best_of([task.top_scorer or task.versions[0], task.head])
    for judgement, credit in zip(submission.judgements, event["credits"], strict=True):
        _judge(task, submission, judgement, credit)
    return submission


def _judge(task: Task, submission: Submission, judgement: Judgement, credit: int) -> None:
    seat, turn = task.seats[judgement.seat], submission.turn
    seat.credit, seat.away = credit, judgement.verdict == ABSENT and seat.number != turn.leader
    if judgement.verdict == ABSENT:
        return
    time = submission.decided or 0
    task.credit_history.append(CreditChange(seat.number, credit, judgement.word, submission.number, time))
    if seat.group == turn.group and seat.number in turn.members:
        seat.judged_turn, seat.appeal, seat.fault = max(seat.judged_turn, turn.number - judgement.lag), None, None


def others_contribute(task: Task) -> bool:
    return any(group.live and group.weight for group in task.groups.values())


def _dismissed(task: Task, event: Event) -> None:
    task.penalty_cause = "submission refused", decide(task, event, Outcome(event["outcome"])).number


def decide(task: Task, event: Event, outcome: Outcome) -> Submission:
    submission: Submission = task.submissions[event["submission"] - 1]
    submission.outcome, submission.decided = outcome, event["time"]
    task.groups[submission.turn.group].pending = task.poll = None
    return submission


def _round_began(task: Task, event: Event) -> None:
    task.term, task.round, task.counted = event["term"], event["complete"], 0
    task.committees = {term: committee for term, committee in task.committees.items() if term >= task.term}
    for group in task.groups.values():
        group.submitted_this_round = 0


def _penalised(task: Task, event: Event) -> None:
    task.seats[event["seat"]].may_lead = False
    _set_credit(task, event, *task.penalty_cause)


def _restored(task: Task, event: Event) -> None:
    _set_credit(task, event, "verdict undone", task.disputes[-1].submission.number)


def _set_credit(task: Task, event: Event, cause: str, number: int | None) -> None:
    task.seats[event["seat"]].credit = event["credit"]
    submission = task.submissions[(number or 0) - 1]
    time = submission.decided or submission.submitted
    task.credit_history.append(CreditChange(event["seat"], event["credit"], cause, number, time))


def _ended(task: Task, event: Event) -> None:
    task.state, task.ending, task.ended = State(event["state"]), Ending(event["ending"]), event["time"]
    task.poll, task.is_closing = None, False


HANDLERS: Handlers = {
    "Submitted": _submitted,
    "Accepted": _accepted,
    "Dismissed": _dismissed,
    "RoundBegan": _round_began,
    "Penalised": _penalised,
    "Restored": _restored,
    "Ended": _ended,
}
