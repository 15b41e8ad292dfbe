"""Statistics as lanes of integers that a circle adds up, and reading them back from the sum.

Each column has a block of lanes, whose first counts the sites. A site that lacks the column fills its block with
noise, so a block is either the sum of the whole circle or nothing.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from bgfl.data.cells import label_key, name_key
from bgfl.data.columns import MOST_CATEGORIES
from bgfl.data.summed_spreads import BINS, Found, SpreadSum, binned
from bgfl.data.targets import MOST_CLASSES
from bgfl.protocol.circles import Grid
from bgfl.protocol.schema import Cycle
from bgfl.protocol.statistics import ArrayStatistics, ColumnStatistics, Spread, Statistics
from bgfl.protocol.tallies import Tally
from bgfl.protocol.tensors import Array

_NAME_BYTES = 120
_SITES_WITH_ROOM = 5
"""So many can have no category in common."""
_CYCLES: tuple[Cycle, ...] = get_args(Cycle)
_COUNTERS = 2 + len(_CYCLES)
_MOST_ROWS = 2**32 - 1


def blank_of(own: Statistics) -> Statistics:
    """The names and kinds of the columns, and the shape of arrays."""
    arrays, nothing = own.arrays, Spread(mean=0, deviation=0)
    arrays = arrays and arrays.model_copy(update={"spreads": (nothing,) * len(arrays.spreads)})
    columns = [ColumnStatistics(name=each.name, kind=each.kind) for each in own.all_columns]
    return own.with_columns(columns).model_copy(update={"rows": 0, "arrays": arrays})


@dataclass
class Opened:
    """`rough` names the columns in which a site lies far from the rest, and `lacking` those that gave no sum."""

    statistics: Statistics
    grids: tuple[Grid | None, ...]
    rough: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)


class _Blocks:
    def __init__(self, nodes: int, sizes: Sequence[int]) -> None:
        self._nodes, self._sizes = nodes, sizes
        self.lanes = len(sizes) + sum(sizes)

    def _joined(self, blocks: Sequence[Array | None]) -> Array:
        return np.concatenate(
            [
                np.frombuffer(os.urandom(8 * (1 + size)), np.uint64) if block is None else np.insert(block, 0, 1)
                for size, block in zip(self._sizes, blocks, strict=True)
            ]
        )

    def _parted(self, total: Array) -> list[Array | None]:
        blocks = np.split(total, np.cumsum([1 + size for size in self._sizes[:-1]], dtype=np.int64))
        return [block[1:] if block[0] == self._nodes else None for block in blocks]


class StatisticsSum(_Blocks):
    """All but the histograms, whose grids follow from it."""

    def __init__(self, blank: Statistics, nodes: int, salt: bytes) -> None:
        self._blank, self._spreads = blank, SpreadSum(nodes, salt)
        self._most = [MOST_CLASSES if not blank.further_targets else MOST_CATEGORIES] * len(blank.targets)
        self._most += [MOST_CATEGORIES] * len(blank.columns)
        room = {MOST_CLASSES: MOST_CLASSES, MOST_CATEGORIES: MOST_CATEGORIES * min(nodes, _SITES_WITH_ROOM)}
        self._tallies = [Tally(2 * room[most], _NAME_BYTES, salt) for most in self._most]
        sizes = [
            _COUNTERS + (tally if column.kind == "category" else self._spreads).lanes
            for column, tally in zip(blank.all_columns, self._tallies, strict=True)
        ]
        super().__init__(nodes, [1, *sizes, *[self._spreads.lanes] * len(blank.arrays.spreads if blank.arrays else ())])

    def written(self, own: Statistics) -> Array:
        matching, features = _matching(self._blank, own), _features(self._blank.arrays, own.arrays)
        columns = [self._column(at, each, own.rows) if each else None for at, each in enumerate(matching)]
        arrays = [self._spreads.written(each, own.rows) if each else None for each in features]
        return self._joined([np.array([own.rows], np.uint64), *columns, *arrays])

    def read(self, total: Array) -> Opened | None:
        """None if the masks did not cancel."""
        rows, *blocks = self._parted(total)
        if rows is None:
            return None
        due = self._blank.all_columns
        found = [
            None if block is None else self._read(at, due[at], block) for at, block in enumerate(blocks[: len(due)])
        ]
        statistics = self._blank.with_columns([each and each[0] for each in found])
        opened = Opened(statistics, tuple(each[1].grid if each and each[1] else None for each in found))
        opened.lacking = [column.name for column, each in zip(due, found, strict=True) if not each]
        opened.rough = [each[0].name for each in found if each and each[1] and each[1].is_rough]
        features = [None if block is None else self._spreads.read(block) for block in blocks[len(due) :]]
        spreads, arrays = tuple(each.spread for each in features if each), self._blank.arrays
        arrays = arrays.model_copy(update={"spreads": spreads}) if arrays and all(features) else None
        opened.lacking += ["x"] * (not all(features))
        opened.rough += ["x"] * any(each and each.is_rough for each in features)
        opened.statistics = statistics.model_copy(update={"rows": min(_MOST_ROWS, int(rows[0])), "arrays": arrays})
        return opened

    def _column(self, at: int, own: ColumnStatistics, rows: int) -> Array | None:
        counters = np.array([own.gaps, own.trend, *(cycle in own.cycles for cycle in _CYCLES)], np.uint64)
        if own.kind != "category":
            spread = own.spread
            return np.concatenate([counters, self._spreads.written(spread, rows - own.gaps)]) if spread else None
        counts: dict[bytes, int] = {}
        for name, count in list(own.categories.items())[: self._most[at]]:
            # The count goes under the key, or each way to spell a name would show the count of the site that has it.
            if max(len(spelled := name.encode()), len(key := label_key(name).encode())) <= _NAME_BYTES:
                counts |= {spelled: 0, key: count}
        return np.concatenate([counters, self._tallies[at].written(counts)])

    def _read(self, at: int, due: ColumnStatistics, block: Array) -> tuple[ColumnStatistics, Found | None] | None:
        gaps, trend, *cycles = block[:_COUNTERS].tolist()
        shown = tuple(cycle for cycle, sites in zip(_CYCLES, cycles, strict=True) if sites)
        column = due.model_copy(update={"gaps": min(_MOST_ROWS, gaps), "trend": bool(trend), "cycles": shown})
        if due.kind != "category":
            found = self._spreads.read(block[_COUNTERS:])
            return found and (column.model_copy(update={"spread": found.spread}), found)
        if (counts := self._tallies[at].read(block[_COUNTERS:])) is None:
            return None
        named = {name.decode(errors="replace"): count for name, count in sorted(counts.items())}
        spellings = {label_key(name): name for name, count in named.items() if not count}
        commonest = (+Counter(named)).most_common(MOST_CLASSES)
        categories = {spellings.get(key, key): min(_MOST_ROWS, count) for key, count in commonest}
        return column.model_copy(update={"categories": categories}), None


class HistogramSum(_Blocks):
    def __init__(self, blank: Statistics, nodes: int, grids: Sequence[Grid | None]) -> None:
        self._blank, self._grids = blank, grids
        super().__init__(nodes, [BINS] * len(grids))

    def written(self, own: Statistics) -> Array:
        pairs = zip(_matching(self._blank, own), self._grids, strict=True)
        return self._joined(
            [binned(each.spread, grid) if each and each.spread and grid else None for each, grid in pairs]
        )

    def read(self, total: Array, earlier: Statistics) -> Statistics:
        """What the first sum gave, with the histograms."""
        columns = _matching(self._blank, earlier)
        for at, (column, grid, counts) in enumerate(zip(columns, self._grids, self._parted(total), strict=True)):
            if column and column.spread and grid and counts is not None:
                bins = {grid.first + index: min(_MOST_ROWS, n) for index, n in enumerate(counts.tolist()) if n}
                spread = column.spread.model_copy(update={"exponent": grid.exponent, "bins": bins})
                columns[at] = column.model_copy(update={"spread": spread})
        return self._blank.with_columns(columns).model_copy(update={"rows": earlier.rows, "arrays": earlier.arrays})


def _matching(blank: Statistics, own: Statistics) -> list[ColumnStatistics | None]:
    known = {(name_key(each.name), each.kind): each for each in own.all_columns}
    return [known.get((name_key(each.name), each.kind)) for each in blank.all_columns]


def _features(due: ArrayStatistics | None, own: ArrayStatistics | None) -> Sequence[Spread | None]:
    """Where others take the values for pixels, a site that does not joins its features into one."""
    if due is None or own is None or own.shape != due.shape:
        return [None] * len(due.spreads if due else ())
    if len(due.spreads) == 1:
        means, deviations = np.array([(each.mean, each.deviation) for each in own.spreads]).T
        return [Spread(mean=means.mean(), deviation=np.sqrt(means.var() + np.mean(deviations**2)))]
    return own.spreads if (own.axis, len(own.spreads)) == (due.axis, len(due.spreads)) else [None] * len(due.spreads)
