"""Folds the contracts' events into `state`. Nodes, the API and the audit all read the chain through this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bgfl.chain.state import (
    CREDIT_RULES,
    Ballot,
    Consortium,
    CreditChange,
    Ending,
    Group,
    Member,
    Model,
    Outcome,
    Requirements,
    Role,
    Rules,
    Seat,
    State,
    Submission,
    Task,
    Version,
    Vote,
)
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.formulas import member_weight
from bgfl.protocol.grouping import Claim
from bgfl.protocol.ledger import ABSENT, unpack_judgements
from bgfl.protocol.task import Label
from bgfl.protocol.turn import Turn, TurnMember

_RECENT_RECORDS = 8
_UNREADABLE = Label(name="(unreadable label)", description="", dataset="", metric="accuracy", decimals=6)


@dataclass(slots=True)
class Event:
    """`task` is None for the consortium's own events. Index it for the Solidity event's fields."""

    name: str
    task: int | None
    fields: dict[str, Any]
    block: int
    transaction: str

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


def apply_event(consortium: Consortium, event: Event) -> None:
    if event.task is None:
        _apply_membership(consortium, event)
    elif event.name == "Published":
        consortium.tasks[event.task] = _published(event.task, event)
    else:
        _TASK_EVENTS[event.name](consortium.tasks[event.task], event)


def _apply_membership(consortium: Consortium, event: Event) -> None:
    address = event["account"]
    if event.name == "Admitted":
        endpoint = consortium.members[address].endpoint if address in consortium.members else ""
        consortium.members[address] = Member(
            address, event["name"], Role(event["roles"]), event["encryptionKey"], endpoint
        )
    elif event.name == "Revoked":
        consortium.members[address].roles = Role(0)
    else:
        consortium.members[address].endpoint = event["endpoint"]
    if consortium.has_role(address, Role.NODE):
        consortium.non_nodes.discard(address)
    else:
        consortium.non_nodes.add(address)


def _published(number: int, event: Event) -> Task:
    offer = event["offer"]
    *rules, credit_rule = event["rules"].values()
    try:
        label = Label.from_bytes(offer["label"].encode())
    except ProtocolError:
        label = _UNREADABLE
    return Task(
        number=number,
        publisher=event["publisher"],
        label=label,
        specification=cid_from_hash(offer["specification"]),
        validation=cid_from_hash(offer["validation"]),
        requirements=Requirements._make(event["needs"].values()),
        rules=Rules._make([*rules, CREDIT_RULES[credit_rule]]),
        published=event["time"],
        versions=[Version(0, _model(offer["initial"]), None, None, event.transaction, event["time"])],
    )


def _joined(task: Task, event: Event) -> None:
    task.claims[event["account"]] = Claim(**event["claim"])
    task.declined.pop(event["account"], None)


def _declined(task: Task, event: Event) -> None:
    task.declined[event["account"]] = event["reason"]


def _key_shared(task: Task, event: Event) -> None:
    task.sealed_keys[event["account"]] = event["sealedKey"]


def _group_formed(task: Task, event: Event) -> None:
    task.groups[event["group"]] = Group(event["group"], event["x"], event["y"])


def _seated(task: Task, event: Event) -> None:
    holder = event["holder"]
    seat = Seat(event["seat"], holder["account"], holder["rows"], holder["credit"], 0, holder["mayLead"])
    task.seats[seat.number], task.seat_of[seat.account] = seat, seat.number
    task.credit_history.append(CreditChange(seat.number, seat.credit, "seated", None, task.head.time))
    _place(task, seat, holder["group"])
    if task.state == State.OPEN:
        task.groups[seat.group].weight += member_weight(task.rules.credit_rule, seat.rows, seat.credit)


def _started(task: Task, event: Event) -> None:
    task.state, task.started = State.RUNNING, event["time"]


def _turn_opened(task: Task, event: Event) -> None:
    group = task.groups[event["group"]]
    seats = (task.seats[number] for number in sorted(group.members))
    group.turn = task.turns[group.number, event["turn"]] = Turn(
        group=group.number,
        number=event["turn"],
        leader=event["leader"],
        base=event["base"],
        opened=event["time"],
        members={s.number: TurnMember(s.account, s.rows, s.credit, s.away, s.judged_turn, s.appeal) for s in seats},
        others_weight=sum(other.weight for other in task.groups.values() if other.live and other is not group),
        previous_record=group.last_record,
        recent_records=task.recent_records,
    )
    group.complaints = set()


def _complained(task: Task, event: Event) -> None:
    task.groups[event["group"]].complaints.add(event["seat"])
    task.seats[event["seat"]].away = False


def _lapsed(task: Task, event: Event) -> None:
    task.seats[event["seat"]].away = True
    task.seats[event["seat"]].lapses += 1


def _stalled(task: Task, event: Event) -> None:
    task.groups[event["group"]].live = False


def _recalled(task: Task, event: Event) -> None:
    for seat in task.groups[event["group"]].members:
        task.seats[seat].away = False


def _appealed(task: Task, event: Event) -> None:
    task.seats[event["seat"]].appeal = cid_from_hash(event["update"])


def _moved(task: Task, event: Event) -> None:
    _place(task, task.seats[event["seat"]], event["group"])


def _merged(task: Task, event: Event) -> None:
    group = task.groups[event["group"]]
    group.merged_into, group.turn = event["into"], None
    for seat in list(group.members):
        _place(task, task.seats[seat], event["into"])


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


def _vote_opened(task: Task, event: Event) -> None:
    submission = task.submissions[event["submission"] - 1]
    submission.head, submission.alpha = task.head.number, event["alpha"]
    submission.committee = tuple(seat for seat in event["committee"] if seat)
    submission.deadline = event["time"] + task.rules.vote_seconds
    task.groups[submission.turn.group].live = True
    task.under_vote = submission


def _voted(task: Task, event: Event) -> None:
    choice = Outcome(event["ballot"]["choice"])
    ballot = Ballot(choice, _model(event["ballot"]["model"]) if choice == Outcome.ACCEPTED else None)
    task.submissions[event["submission"] - 1].votes[event["seat"]] = Vote(ballot, event["score"], event["reason"])


def _vote_widened(task: Task, event: Event) -> None:
    submission = task.submissions[event["submission"] - 1]
    submission.plenary, submission.deadline = True, event["time"] + task.rules.vote_seconds


def _accepted(task: Task, event: Event) -> None:
    submission = _decide(task, event, Outcome.ACCEPTED)
    turn, group = submission.turn, task.groups[submission.turn.group]
    group.weight, group.live, group.last_record = submission.weight, submission.weight > 0, submission.record
    task.recent_records = (*task.recent_records, submission.record)[-min(_RECENT_RECORDS, 2 * len(task.groups)) :]
    others_contribute = any(other.live and other.weight for other in task.groups.values())
    if submission.weight or not others_contribute or group.versions <= task.round:
        task.counted += 1
        group.versions += 1
    if submission.weight:
        submission.version, score = len(task.versions), event["score"]
        model = _model(event["model"])
        task.versions.append(
            Version(submission.version, model, score, submission.number, event.transaction, event["time"])
        )
        task.head.round = task.counted / len(task.groups)
        if task.best is None or score >= task.best.score:
            task.best = task.head
    time = event["time"]
    for judgement, credit in zip(submission.judgements, event["credits"], strict=True):
        seat = task.seats[judgement.seat]
        seat.credit, seat.away = credit, judgement.verdict == ABSENT and seat.number != turn.leader
        if judgement.verdict != ABSENT:
            task.credit_history.append(CreditChange(seat.number, credit, judgement.word, submission.number, time))
        if seat.group != turn.group or seat.number not in turn.members:
            continue
        if judgement.verdict != ABSENT:
            seat.judged_turn = max(seat.judged_turn, turn.number - judgement.lag)
        if judgement.verdict != ABSENT or seat.appeal == turn.members[seat.number].appeal:
            seat.appeal = None


def _dismissed(task: Task, event: Event) -> None:
    _decide(task, event, Outcome(event["outcome"]))
    task.counted += event["outcome"] == Outcome.REFUSED


def _penalised(task: Task, event: Event) -> None:
    """A dissenting voter is penalised while the vote is still open, and a refused leader just after it."""
    seat = task.seats[event["seat"]]
    seat.credit, seat.may_lead = event["credit"], False
    submission = task.under_vote or next(each for each in reversed(task.submissions) if each.outcome is not None)
    cause = "voted against the majority" if task.under_vote else "submission refused"
    time = submission.decided or submission.submitted
    task.credit_history.append(CreditChange(seat.number, seat.credit, cause, submission.number, time))


def _ended(task: Task, event: Event) -> None:
    task.state, task.ending, task.ended = State(event["state"]), Ending(event["ending"]), event["time"]
    task.under_vote = None


def _decide(task: Task, event: Event, outcome: Outcome) -> Submission:
    submission: Submission = task.submissions[event["submission"] - 1]
    submission.outcome, submission.decided = outcome, event["time"]
    task.groups[submission.turn.group].pending = task.under_vote = None
    return submission


def _place(task: Task, seat: Seat, number: int) -> None:
    """Updates made before a node enters a group are not that group's to judge."""
    if seat.group:
        task.groups[seat.group].members.discard(seat.number)
    seat.group, seat.appeal = number, None
    if number:
        group = task.groups[number]
        group.members.add(seat.number)
        seat.judged_turn = group.turn.number if group.turn else 0


def _model(fields: dict[str, bytes]) -> Model:
    return Model(cid_from_hash(fields["cid"]), fields["digest"].hex())


_TASK_EVENTS: dict[str, Callable[[Task, Event], None]] = {
    "Joined": _joined,
    "Declined": _declined,
    "KeyShared": _key_shared,
    "GroupFormed": _group_formed,
    "Seated": _seated,
    "Started": _started,
    "TurnOpened": _turn_opened,
    "Complained": _complained,
    "Lapsed": _lapsed,
    "Stalled": _stalled,
    "Recalled": _recalled,
    "Appealed": _appealed,
    "Moved": _moved,
    "Merged": _merged,
    "Submitted": _submitted,
    "VoteOpened": _vote_opened,
    "Voted": _voted,
    "VoteWidened": _vote_widened,
    "Accepted": _accepted,
    "Dismissed": _dismissed,
    "Penalised": _penalised,
    "Ended": _ended,
}
