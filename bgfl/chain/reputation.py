"""What nodes earned in past tasks, as `Consortium.reputationOf` counts it: apart for each publisher."""

from collections import defaultdict

from bgfl.chain.state import Consortium, Task
from bgfl.protocol.merging import ONE

PRIOR = ONE // 2
_TASKS_REMEMBERED = 5


def earned_credits(consortium: Consortium, account: str) -> dict[str, list[int]]:
    """By publisher, oldest first. Zero stands for a task whose credit says nothing about conduct."""
    earned = defaultdict(list)
    for task in (consortium.tasks[number] for number in consortium.members[account].tasks):
        earned[task.publisher].append(_earned(task, account))
    return {publisher: credits[-_TASKS_REMEMBERED:] for publisher, credits in earned.items()}


def reputations(consortium: Consortium, account: str) -> dict[str, int]:
    """By publisher. With any other it is `PRIOR`."""
    return {
        publisher: (PRIOR + sum(credits)) // (1 + sum(map(bool, credits)))
        for publisher, credits in earned_credits(consortium, account).items()
    }


def _earned(task: Task, account: str) -> int:
    return task.seats[task.seat_of[account]].credit if task.rules.credit_rule == "verdicts" and task.head.number else 0
