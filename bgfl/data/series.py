"""Rows that belong to units, such as machines, and follow one another in time."""

from dataclasses import dataclass

import numpy as np

from bgfl.data.cells import labels
from bgfl.data.dates import looks_like_dates
from bgfl.data.raw import Source, Table, quoted
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array


@dataclass(frozen=True)
class Timeline:
    """`order` sorts the rows by unit and time. The others give, for each row, a position in that order."""

    times: Array
    order: Array
    own: Array
    first: Array
    last: Array

    def windows(self, rows: Array, length: int) -> Array:
        """The rows of each window, oldest first. A unit's first row stands in for those before it."""
        positions = np.maximum(self.own[rows, None] + np.arange(1 - length, 1), self.first[rows, None])
        return self.order.take(positions)


def units(source: Source, data: DataSettings) -> Array:
    """Each row's unit, numbered in the natural order of their names. With no such column, all rows are one unit."""
    if data.unit is None:
        return np.zeros(len(source), np.int64)
    cells = source.column(data.unit)
    codes = labels(cells, data)[0]
    if (codes < 0).any():
        source.complain(cells, codes < 0, "names no unit, and every row needs one")
    return np.where(codes < 0, codes.max() + 1, codes)


def timeline(source: Source, data: DataSettings) -> Timeline:
    unit, times = units(source, data), _times(source, data)
    order = np.lexsort((times, unit))
    own = order.argsort()
    if data.time:
        repeats = np.append(False, (np.diff(unit[order]) == 0) & (np.diff(times[order]) == 0))[own]
        if repeats.any():
            advice = "Give each unit its own name" if data.unit else "Name the column of the units in data.unit"
            problem = f"comes twice for one unit. {advice}, or leave data.time out to follow the file's order"
            source.complain(source.column(data.time), repeats, problem)
    first, end = (np.searchsorted(unit[order], unit, side) for side in ("left", "right"))
    return Timeline(times if data.time else own.astype(np.float64), order, own, first, end - 1)


def with_remaining_life(table: Table, data: DataSettings) -> Table:
    """Unless the table has the target already, take each unit to fail at its last row."""
    if table.find(data.target or ""):
        return table
    line = timeline(table, data)
    return _with_target(table, data, line.times[line.order[line.last]] - line.times)


def with_final_lives(source: Source, data: DataSettings, lives: Table) -> Source:
    """For units that were still running: only their last rows get a target, from a table with a row for each unit."""
    if not isinstance(source, Table) or not data.remaining_life:
        raise DataError(f"{lives.origin} gives remaining lives, so the task needs a table and data.remaining_life=true")
    unit, line = units(source, data), timeline(source, data)
    values = lives.numbers(lives.frame.iloc[:, -1], data)
    if len(values) != unit.max() + 1:
        raise DataError(f"{lives.origin} has {len(values)} rows, but {source.origin} has {unit.max() + 1} units")
    if data.unit and len(lives.frame.columns) > 1:
        values = values[_rows_of_units(lives, labels(source.column(data.unit), data)[1], data)]
    return _with_target(source, data, np.where(line.own == line.last, values[unit], np.nan))


def _rows_of_units(lives: Table, names: list[str], data: DataSettings) -> Array:
    codes, found = labels(lives.frame.iloc[:, 0], data)
    if found != names:
        absent = next(name for name in names if name not in found)
        raise DataError(f"the first column of {lives.origin} lacks the unit {quoted(absent)}")
    return codes.argsort()


def _with_target(table: Table, data: DataSettings, values: Array) -> Table:
    name = data.target or ""
    return Table(table.frame.assign(**{table.find(name) or name: values}))


def _times(source: Source, data: DataSettings) -> Array:
    if data.time is None:
        return np.arange(len(source), dtype=np.float64)
    cells = source.column(data.time)
    times = source.days(cells, data) if looks_like_dates(cells, data) else source.numbers(cells, data)
    if np.isnan(times).any():
        source.complain(cells, np.isnan(times), "gives no time, and every row needs one")
    return times
