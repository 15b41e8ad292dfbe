"""How far a step moves the model. Like merging, it is bit-exact on any machine.

An average gives a lone update full force, however small its node and however late it is. That suits a step in which
most members answer, but not an asynchronous one.
"""

from collections.abc import Callable, Mapping
from math import isqrt

from bgfl.protocol.formulas import member_weight
from bgfl.protocol.merging import ONE, apply_change, change_between, no_change
from bgfl.protocol.messages import StepId
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Manifest, Tensors
from bgfl.protocol.turn import Turn

FEDASYNC_ALPHA = 600_000
_MAX_DECAY_LAG = 1000


def update_weight(settings: TaskSettings, turn: Turn, seat: int, place: StepId) -> int:
    """What the seat's update for that step counts for in this turn, if it is kept in full."""
    member = turn.members[seat]
    weight = member_weight(settings.credit_rule, member.rows, member.credit)
    return discounted(weight, settings.step.decay, turn.base - place.base)


def discounted(weight: int, decay: float, lag: int) -> int:
    """weight × q^lag, in integers so that it replays."""
    lag = min(lag, _MAX_DECAY_LAG)
    return max(1, int(weight * round(decay * ONE) ** lag // ONE**lag))


def full_weights(settings: TaskSettings, turn: Turn) -> dict[int, int]:
    """What each member that trains would count for if it were on time."""
    idle = None if settings.leader_trains or len(turn.members) == 1 else turn.leader
    return {
        seat: member_weight(settings.credit_rule, member.rows, member.credit)
        for seat, member in turn.members.items()
        if seat != idle
    }


def with_momentum(manifest: Manifest, model: Tensors, head: Tensors, before: Tensors, momentum: float) -> Tensors:
    """`model + β·(head − before)` for parameters. Pulls that cancel between skewed sites fade, and the rest add up."""
    movement = change_between(manifest, before, head)
    moved = apply_change(manifest, model, movement, round(momentum * ONE))
    return {name: moved[name] if spec.role == "parameter" else model[name] for name, spec in manifest.moving.items()}


def share_of(manifest: Manifest, base: Tensors, change: Tensors, weight: int, whole: int) -> Tensors:
    """Double weighting (Eq. 21): a change counts by its weight, which lag has discounted, out of the whole group's."""
    return apply_change(manifest, no_change(manifest, base), change, ONE * weight // max(weight, whole))


def fedasync(manifest: Manifest, base: Tensors, lags: Mapping[int, int], trained: Callable[[int], Tensors]) -> Tensors:
    """Xie et al. (2019): in turn, each node's own model is mixed in with α ÷ √(1 + lag)."""
    change = no_change(manifest, base)
    for seat, lag in sorted(lags.items()):
        alpha = isqrt(FEDASYNC_ALPHA**2 // (1 + lag))
        model = apply_change(manifest, base, change)
        change = apply_change(manifest, change, change_between(manifest, model, trained(seat)), alpha)
    return change
