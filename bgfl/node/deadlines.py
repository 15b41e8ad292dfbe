"""Enforcing the contracts' deadlines, which any node may do."""

import time
from collections.abc import Callable
from functools import partial

from bgfl.chain.client import Chain
from bgfl.chain.state import GROUPING_SECONDS, State, Subject, Task

_STAGGER_SECONDS = 0.25
_STAGGER_SLOTS = 8


def overdue_call(chain: Chain, task: Task) -> Callable[[], None] | None:
    """The first call that is due by this machine's clock. The contract's own clock has the last word."""
    seat = task.seat_of.get(chain.identity.address, 0)
    now = time.time() - _STAGGER_SECONDS * (seat % _STAGGER_SLOTS)  # so that nodes do not all call at once
    if task.state == State.OPEN:
        return partial(chain.abandon, task.number) if now >= task.join_by + GROUPING_SECONDS else None
    if task.state != State.RUNNING or not seat:
        return None
    poll = task.poll
    if poll and now >= poll.deadline:
        return partial(chain.expire_vote, task.number, poll)
    if task.is_closing or (poll and poll.subject == Subject.DISPUTE):
        return None
    if task.rules.time_limit and task.started and now >= task.started + task.rules.time_limit:
        return partial(chain.expire_task, task.number)
    for group in task.groups.values():
        if group.turn and group.pending is None and now >= task.turn_deadline(group.turn):
            return partial(chain.expire_turn, task.number, group.turn)
    for account in chain.reader.state.non_nodes & task.seat_of.keys():
        if task.seats[other := task.seat_of[account]].group:
            return partial(chain.move, task.number, other, 0)
    return None
