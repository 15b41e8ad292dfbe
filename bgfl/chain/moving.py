"""Changing who is in which group while a task runs. The contract records each change."""

import math
from collections.abc import Container

from bgfl.chain.client import Chain
from bgfl.chain.state import Consortium, Role, Seat, State, Task
from bgfl.keys.identity import seal_to
from bgfl.keys.keyring import KeyRing
from bgfl.protocol.errors import InputError


def nearest_group(task: Task, x: float, y: float, shunned: Container[int] = ()) -> int | None:
    """To a position in metres, among the groups that have members."""
    groups = [group for group in task.groups.values() if group.members and group.number not in shunned]
    return min(groups, key=lambda group: math.dist((x, y), (group.x, group.y))).number if groups else None


def newcomers(consortium: Consortium, task: Task) -> list[str]:
    """The nodes that have offered to take part, and have no seat or have left it."""
    present = {seat.account for seat in task.seats.values() if seat.group}
    return [node for node in task.claims if node not in present and consortium.has_role(node, Role.NODE)]


def enrol(chain: Chain, task: Task, keys: KeyRing, account: str, group: int | None = None) -> int:
    """Seats a newcomer, by default in the group nearest to it, and passes it the task's keys. Returns its group."""
    consortium = chain.reader.refresh()
    _check_running(task)
    if account not in newcomers(consortium, task):
        why = task.declined.get(account, "it has a seat" if account in task.seat_of else "it has not asked to join")
        raise InputError(f"{consortium.name_of(account)} cannot be enrolled in task {task.number}: {why}")
    claim = task.claims[account]
    group = _checked_group(task, nearest_group(task, claim.x, claim.y) if group is None else group)
    if not (encryption_key := consortium.members[account].encryption_key):
        raise InputError(f"{consortium.name_of(account)} has not shown its key; its node does so when it starts")
    chain.reader.follow_until(lambda: keys.is_current or task.is_over or not task.organisations)
    chain.enrol(task.number, account, group, seal_to(encryption_key, keys.to_bytes()))
    return group


def move(chain: Chain, task: Task, group: int | None = None, position: tuple[float, float] | None = None) -> int:
    """To `group`, or else to the one nearest to a position in kilometres, by default that with which it joined."""
    seat = own_seat(chain, task)
    claim = task.claims[seat.account]
    x, y = (1000 * position[0], 1000 * position[1]) if position else (claim.x, claim.y)
    group = _checked_group(task, nearest_group(task, x, y) if group is None else group)
    if group != seat.group:
        chain.move(task.number, seat.number, group)
    return group


def leave(chain: Chain, task: Task) -> None:
    """The node keeps its seat and its credit, and gets no later key until the publisher enrols it again."""
    seat = own_seat(chain, task)
    if seat.group:
        chain.move(task.number, seat.number, 0)


def own_seat(chain: Chain, task: Task) -> Seat:
    name = chain.reader.refresh().name_of(chain.identity.address)
    _check_running(task)
    if chain.identity.address not in task.seat_of:
        raise InputError(f"{name} has no seat in task {task.number}; act with the key of one of its nodes")
    return task.seats[task.seat_of[chain.identity.address]]


def _check_running(task: Task) -> None:
    if task.state != State.RUNNING:
        raise InputError(f"task {task.number} is {task.state.name.lower()}, not running")


def _checked_group(task: Task, number: int | None) -> int:
    standing = [group.number for group in task.groups.values() if group.merged_into is None]
    if number is not None and number not in standing:
        raise InputError(f"task {task.number} has no group {number}; it has {', '.join(map(str, standing))}")
    return number or standing[0]
