"""Who takes part in a task, in which group, and who leads it."""

from bgfl.chain.fold.event import Event, Handlers
from bgfl.chain.state import (
    CreditChange,
    Group,
    Seat,
    State,
    Task,
)
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.formulas import FIRST_CREDIT, member_weight
from bgfl.protocol.grouping import Claim
from bgfl.protocol.turn import Turn, TurnMember


def _joined(task: Task, event: Event) -> None:
    task.claims[event["account"]] = Claim(**event["claim"])
    task.declined.pop(event["account"], None)


def _declined(task: Task, event: Event) -> None:
    task.declined[event["account"]] = event["reason"]


def _key_shared(task: Task, event: Event) -> None:
    task.sealed_keys[event["account"]] = event["sealedKey"]
    task.key_holders.add(event["account"])


def _group_formed(task: Task, event: Event) -> None:
    task.groups[event["group"]] = Group(event["group"], event["x"], event["y"], event.fields.get("leader", 0))


def _seated(task: Task, event: Event) -> None:
    seat = Seat(
        event["seat"], event["account"], event["rows"], FIRST_CREDIT, 0, event["mayLead"], event["organisation"]
    )
    add_seat(task, seat, event["group"])


def add_seat(task: Task, seat: Seat, group: int) -> None:
    task.seats[seat.number], task.seat_of[seat.account] = seat, seat.number
    task.credit_history.append(CreditChange(seat.number, seat.credit, "seated", None, task.head.time))
    _place(task, seat, group)
    if task.state == State.OPEN:
        task.groups[group].weight += member_weight(task.rules.credit_rule, seat.rows, seat.credit)


def shut_out(task: Task, account: str) -> None:
    """Begins an epoch, unless the account has no claim to the task's key already."""
    if account in task.key_holders:
        task.key_holders.remove(account)
        task.epochs.append([])


def _started(task: Task, event: Event) -> None:
    task.state, task.started = State.RUNNING, event["time"]
    task.is_masked = any(task.claims[account].masks for account in task.seat_of)


def _turn_opened(task: Task, event: Event) -> None:
    group = task.groups[event["group"]]
    seats = (task.seats[number] for number in sorted(group.members))
    group.turn = task.turns[group.number, event["turn"]] = Turn(
        group=group.number,
        number=event["turn"],
        leader=event["leader"],
        base=event["base"],
        opened=event["time"],
        members={
            s.number: TurnMember(s.account, s.rows, s.credit, s.away, s.judged_turn, s.appeal, s.organisation)
            for s in seats
        },
        others_weight=sum(other.weight for other in task.groups.values() if other.live and other is not group),
        previous_record=group.last_record,
        recent_records=task.recent_records,
    )
    group.leader, group.complaints = event["leader"], set()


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
    seat = task.seats[event["seat"]]
    seat.appeal, seat.appealed_in = cid_from_hash(event["update"]), _turn_of(task, seat)
    task.appellants.add(seat.number)


def _faulted(task: Task, event: Event) -> None:
    seat = task.seats[event["seat"]]
    seat.fault, seat.faulted_in = event["cause"], (seat.group, _turn_of(task, seat))


def _moved(task: Task, event: Event) -> None:
    _place(task, task.seats[event["seat"]], event["group"])


def _merged(task: Task, event: Event) -> None:
    group = task.groups[event["group"]]
    group.merged_into, group.turn = event["into"], None
    for seat in list(group.members):
        _place(task, task.seats[seat], event["into"])


def _place(task: Task, seat: Seat, number: int) -> None:
    """Updates made before a node enters a group are not that group's to judge."""
    if seat.group:
        task.groups[seat.group].members.discard(seat.number)
    if bool(seat.group) != bool(number):
        others = [other for other in task.organisations.pop(seat.organisation, ()) if other is not seat]
        if present := [*others, seat] if number else others:
            task.organisations[seat.organisation] = present
    seat.group, seat.appeal = number, None
    if number:
        task.groups[number].members.add(seat.number)
        seat.judged_turn = _turn_of(task, seat)
    else:
        shut_out(task, seat.account)


def _turn_of(task: Task, seat: Seat) -> int:
    return turn.number if (turn := task.groups[seat.group].turn) else 0


HANDLERS: Handlers = {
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
    "Faulted": _faulted,
    "Moved": _moved,
    "Merged": _merged,
}
