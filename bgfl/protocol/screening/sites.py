"""The screening rule of a task with no shared rows.

Anyone can measure an update's size and travel again. What it does on the leader's own rows rests on the leader's
word, so this rule takes weight away and never moves credit.
"""

from collections.abc import Mapping
from enum import IntEnum
from statistics import median_low
from typing import NamedTuple

from bgfl.protocol.screening.measures import ALIGNED, DOUBLING, OUTSIZED
from bgfl.protocol.verdicts import Ruling, Verdict

RULE = "sites-2"
_LARGE = 3 * DOUBLING // 2
_BACKWARDS = -ALIGNED // 20


class View(IntEnum):
    """What a leader makes of an update on its own rows."""

    PLAUSIBLE = 0
    UNCONVINCING = 1
    HARMFUL = 2


class SiteReading(NamedTuple):
    seat: int
    size: int
    travel: int
    view: int


def screen(
    weights: Mapping[int, int], readings: Mapping[int, SiteReading], earlier: Mapping[int, int]
) -> dict[int, Ruling]:
    """`earlier` has each seat's latest size in the task. With one size a seat, no minority sets the usual one."""
    sizes = {**earlier, **{seat: reading.size for seat, reading in readings.items()}}
    rulings = {}
    for seat, weight in weights.items():
        _, size, travel, view = readings[seat]
        excess = size - median_low(sizes.values())
        if view == View.HARMFUL:
            reason, weight = "does harm on its leader's rows", 0
        elif (view == View.UNCONVINCING and travel < _BACKWARDS) or (excess > _LARGE and travel < 0):
            reason, weight = "leads back the way that the model has come", 0
        elif excess > OUTSIZED:
            reason, weight = "is over four times the usual size", weight >> (2 * excess // DOUBLING)
        else:
            reason = "is of the usual size"
        rulings[seat] = Ruling(verdict=Verdict.NEUTRAL, reason=reason, weight=weight)
    return rulings
