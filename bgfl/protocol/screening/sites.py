"""The screening rule of a task with no shared rows.

Anyone can measure an update's size again. What it does on the leader's own rows rests on the leader's word, so this
rule takes weight away and never moves credit.
"""

from collections.abc import Mapping
from statistics import median_low
from typing import NamedTuple

from bgfl.protocol.verdicts import Ruling, Verdict

RULE = "sites-1"
DOUBLING = 100
"""Sizes are logarithms, in hundredths of a doubling."""
_OUTSIZED = 2 * DOUBLING


class SiteReading(NamedTuple):
    seat: int
    size: int
    looks_harmful: int


def screen(
    weights: Mapping[int, int], readings: Mapping[int, SiteReading], earlier: Mapping[int, int]
) -> dict[int, Ruling]:
    """`earlier` has each seat's latest size in the task. With one size a seat, no minority sets the usual one."""
    sizes = {**earlier, **{seat: reading.size for seat, reading in readings.items()}}
    rulings = {}
    for seat, weight in weights.items():
        excess = readings[seat].size - median_low(sizes.values())
        if readings[seat].looks_harmful:
            reason, weight = "does harm on its leader's rows", 0
        elif excess > _OUTSIZED:
            reason, weight = "is over four times the usual size", weight >> (2 * excess // DOUBLING)
        else:
            reason = "is of the usual size"
        rulings[seat] = Ruling(verdict=Verdict.NEUTRAL, reason=reason, weight=weight)
    return rulings
