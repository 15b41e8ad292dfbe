"""A group that is ahead of its round pauses before each further turn. It would otherwise make the model its own."""

from bgfl.chain.state import Group, Submission, Task

PAUSE_SECONDS = 5


def is_ahead(task: Task, group: Group) -> bool:
    return task.rules.rounds_need_majority and group.submitted_this_round >= max(2, len(task.groups))


def is_rushed(task: Task, submission: Submission) -> bool:
    """For the submission under vote. Times on the chain are whole seconds, from another clock than the leader's."""
    turn = submission.turn
    return is_ahead(task, task.groups[turn.group]) and submission.submitted - turn.opened < PAUSE_SECONDS - 2
