"""What a site would have got without the others. It is worked out at the site, and sent nowhere."""

from collections import deque

from bgfl.chain.client import Chain
from bgfl.chain.state import Task
from bgfl.ipfs.store import TaskStore
from bgfl.learning.central import steps_alone
from bgfl.node.joining import CannotJoinError, check_can_follow, hold_out_for, load_rows, offered_dataset, own_file
from bgfl.node.site import Site
from bgfl.protocol.errors import InputError
from bgfl.verify.context import TaskContext


def score_alone(site: Site, chain: Chain, task: Task, store: TaskStore) -> dict[str, float]:
    """From the task's first weights and for as many steps, scored on the rows that the node holds out."""
    try:
        check_can_follow(site, task, store.specification)
        dataset = offered_dataset(site, task.label.dataset, task.publisher)
        rows = load_rows(own_file(dataset), store.specification, hold=hold_out_for(chain, task, dataset))
    except CannotJoinError as error:
        raise InputError(f"this site cannot train on task {task.number}: {error}. {error.detail}") from None
    if rows.held_out is None:
        raise InputError("this site has too few rows to hold any out, so it has nothing to score on")
    context = TaskContext(task, chain.connection.scope(task.number), store)
    learner = context.new_learner()
    (weights,) = deque(steps_alone(learner, context.model(0), rows, context.settings, max(1, task.round)), maxlen=1)
    return learner.report(weights, rows.held_out)
