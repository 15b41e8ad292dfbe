"""Choosing a task's nodes from those that joined, and forming their groups."""

import statistics
import time
from collections.abc import Iterable, Iterator, Mapping

from bgfl.chain.abi import RevertError
from bgfl.chain.client import Chain, GroupPlan, Pick
from bgfl.chain.state import Consortium, Role, State, Task
from bgfl.keys.identity import seal_key
from bgfl.protocol.envelope import TaskKey
from bgfl.protocol.grouping import Claim, cluster, contributions, median_rows, merge_small, select
from bgfl.protocol.masking.pads import LEAST_ORGANISATIONS
from bgfl.protocol.settings import TaskSettings

_SEATS_PER_TRANSACTION = 60
LARGEST_GROUP = 100
"""A group is seated in one transaction, and a larger one would not fit a block."""


def is_ready_to_group(consortium: Consortium, task: Task) -> bool:
    """The window ends early once every node has joined or said why not."""
    return task.state != State.OPEN or time.time() > task.join_by or not task.unanswered(consortium)


def select_and_group(chain: Chain, task: Task, settings: TaskSettings, key: TaskKey) -> None:
    """Starts the task, or fails it where those who joined do not meet its requirements."""
    chain.reader.refresh()
    try:
        if task.state == State.OPEN:
            _seat(chain, task, settings, key)
    except RevertError as error:
        if error.name != "NotOpen":  # it was cancelled meanwhile, or started from another process
            raise
    chain.reader.refresh()


def _seat(chain: Chain, task: Task, settings: TaskSettings, key: TaskKey) -> None:
    consortium = chain.reader.state
    with chain.reader.changed:
        eligible = {node: claim for node, claim in task.claims.items() if _is_eligible(consortium, settings, node)}
    if settings.needing_open_updates:  # no honest node asks for masks there
        eligible = {node: claim for node, claim in eligible.items() if not claim.masks}
    taken = select(eligible, settings.selection.max_nodes, task.requirements.compute) if eligible else []
    # In an order that does not depend on addresses or on who answered first, so that a seed gives the same seats.
    claims = {node: eligible[node] for node in sorted(taken, key=lambda node: (consortium.name_of(node), node))}
    is_masked = any(claim.masks for claim in claims.values())

    def is_enough(nodes: Iterable[str]) -> bool:
        organisations = {consortium.organisation_of(node) for node in nodes}
        return not is_masked or len(organisations) >= LEAST_ORGANISATIONS + (not settings.leader_trains)

    compute = sum(claim.compute for claim in claims.values())
    if len(claims) < task.requirements.nodes or compute < task.requirements.compute or not is_enough(claims):
        chain.abandon(task.number)
    else:
        worth = contributions(claims)
        picks = {n: Pick(n, seal_key(key, consortium.members[n].encryption_key)) for n in claims}
        formed = list(_groups(claims, settings))
        merge_small(formed, claims, is_enough)
        groups = (nodes for nodes in formed if nodes[0] not in task.seat_of)  # after an interruption
        batches = list(_batches([_plan(nodes, claims, picks, worth) for nodes in groups]))
        for batch in batches:
            chain.form_groups(task.number, median_rows(list(claims.values())), batch, last=batch is batches[-1])


def _is_eligible(consortium: Consortium, settings: TaskSettings, node: str) -> bool:
    is_ready = consortium.has_role(node, Role.NODE) and bool(consortium.members[node].encryption_key)
    return is_ready and node in settings.selection.participants


def _groups(claims: Mapping[str, Claim], settings: TaskSettings) -> Iterator[list[str]]:
    for nodes in cluster(claims, settings.groups, settings.seed):
        parts = -(-len(nodes) // LARGEST_GROUP)
        yield from (nodes[part::parts] for part in range(parts))


def _plan(
    nodes: list[str], claims: Mapping[str, Claim], picks: Mapping[str, Pick], worth: Mapping[str, float]
) -> GroupPlan:
    """The greatest contribution leads first. A claim buys no more than that, and no credit."""
    x, y = statistics.fmean(claims[node].x for node in nodes), statistics.fmean(claims[node].y for node in nodes)
    return GroupPlan(
        nodes.index(max(nodes, key=worth.__getitem__)), round(x), round(y), [picks[node] for node in nodes]
    )


def _batches(plans: list[GroupPlan]) -> Iterator[list[GroupPlan]]:
    batch: list[GroupPlan] = []
    for plan in plans:
        if batch and sum(len(each.members) for each in (*batch, plan)) > _SEATS_PER_TRANSACTION:
            yield batch
            batch = []
        batch.append(plan)
    yield batch
