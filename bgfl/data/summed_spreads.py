"""One quantity's mean, deviation and histogram, as lanes that a circle adds up.

A sum cannot leave out a site that has another unit. So each site also adds a nameless vote for its order of size. If a
vote lies far from the others, or the exact sum far from the votes, the votes decide.
"""

import math
import struct
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from bgfl.data.cells import label_key, name_key
from bgfl.protocol.circles import Grid
from bgfl.protocol.pooling import Pool, Voice
from bgfl.protocol.statistics import Spread
from bgfl.protocol.tallies import Tally, from_limbs, to_limbs
from bgfl.protocol.tensors import Array

BINS = 64
_MARGIN = 18
"""A site's bins lie within so many of its mean."""
_UNIT, _BIAS, _LIMBS = 1 << 400, 1 << 740, 32
"""Fixed point that holds any mean and its square exactly enough, and a shift that makes the mean positive."""
_PRECISE_BITS = 40
_VOTE = struct.Struct(">?hqh")


class _Vote(NamedTuple):
    """A deviation of between a half and one `step`, and a mean to the nearest one."""

    varies: bool
    step_exponent: int
    steps: int
    bin_exponent: int

    @classmethod
    def of(cls, spread: Spread) -> Self:
        exponent = math.frexp(max(spread.deviation, math.ldexp(abs(spread.mean), -_PRECISE_BITS)))[1]
        return cls(spread.deviation > 0, exponent, round(math.ldexp(spread.mean, -exponent)), spread.exponent)

    @property
    def step(self) -> float:
        return math.ldexp(1, self.step_exponent) if self.varies or self.steps else 0

    @property
    def spread(self) -> Spread:
        return Spread(mean=self.steps * self.step, deviation=0.7 * self.step * self.varies, exponent=self.bin_exponent)


class Found(NamedTuple):
    spread: Spread
    grid: Grid
    is_rough: bool
    """Whether the votes decided."""


class SpreadSum:
    def __init__(self, nodes: int, salt: bytes) -> None:
        self._nodes, self._votes = nodes, Tally(nodes, _VOTE.size, salt)
        self.lanes = 1 + 2 * _LIMBS + self._votes.lanes

    def written(self, spread: Spread, rows: int) -> Array:
        mean, deviation = (round(Fraction(value) * _UNIT) for value in (spread.mean, spread.deviation))
        first, second = to_limbs(rows * (mean + _BIAS), _LIMBS), to_limbs(rows * (mean**2 + deviation**2), _LIMBS)
        vote = self._votes.written({_VOTE.pack(*_Vote.of(spread)): 1})
        return np.concatenate([np.array([rows, *first, *second], np.uint64), vote])

    def read(self, total: Array) -> Found | None:
        """None if a site has added anything but a spread."""
        counts = self._votes.read(total[1 + 2 * _LIMBS :]) or {}
        if sum(counts.values()) != self._nodes:
            return None
        try:
            votes = [_Vote(*_VOTE.unpack(name)) for name, count in counts.items() for _ in range(count)]
            return _decided(votes, total)
        except ArithmeticError, ValueError, struct.error:
            return None


def binned(spread: Spread, grid: Grid) -> Array | None:
    """None for a finer grid than the site's own, on which the finest site's bins would stand out from the sum."""
    if spread.exponent > grid.exponent:
        return None
    counts = np.zeros(BINS, np.uint64)
    for index, count in spread.bins.items():
        if 0 <= (place := (index >> grid.exponent - spread.exponent) - grid.first) < BINS:
            counts[place] += count
    return counts


def _decided(votes: list[_Vote], total: Array) -> Found:
    pool = Pool(name_key, label_key)
    rough = pool.spread("", [Voice(str(at), str(at), 1, vote.spread) for at, vote in enumerate(votes)])
    assert rough is not None
    near = [vote for at, vote in enumerate(votes) if not pool.outliers.get(str(at))]
    low, high = (pick(vote.spread.mean + sign * vote.step for vote in near) for pick, sign in ((min, -1), (max, 1)))
    exponent = max(vote.bin_exponent for vote in near)
    while math.ldexp(high - low, -exponent) > BINS - 2 * _MARGIN:
        exponent += 1
    grid = Grid(exponent=exponent, first=math.floor(math.ldexp(low, -exponent)) - _MARGIN)
    if len(near) == len(votes) and (exact := _exact(total)):
        least = min(vote.spread.deviation for vote in near) / 2
        if low <= exact.mean <= high and least <= exact.deviation <= high - low:
            return Found(exact, grid, is_rough=False)
    return Found(Spread(mean=rough.mean, deviation=rough.deviation), grid, is_rough=True)


def _exact(total: Array) -> Spread | None:
    rows, first, second = (
        int(total[0]),
        from_limbs(total[1 : 1 + _LIMBS]),
        from_limbs(total[1 + _LIMBS : 1 + 2 * _LIMBS]),
    )
    try:
        mean = Fraction(first, rows) - _BIAS
        return Spread(mean=float(mean / _UNIT), deviation=math.sqrt((Fraction(second, rows) - mean**2) / _UNIT**2))
    except ArithmeticError, ValueError:
        return None
