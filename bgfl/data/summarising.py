"""A site's statistics. The publisher's settings must not make any of them a query about fewer than `least` rows."""

import math
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from bgfl.data.cells import is_missing, is_number, label_key, labels, name_key
from bgfl.data.choices import input_names, is_no_input, kind_of
from bgfl.data.columns import DAYS_FOR_A_TREND, MOST_CATEGORIES, column_kind
from bgfl.data.dates import cycles_in
from bgfl.data.preprocessing import fit_arrays, sample_inputs
from bgfl.data.raw import Arrays, OwnSource, Source, Table
from bgfl.data.targets import MOST_CLASSES
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.statistics import ArrayStatistics, ColumnStatistics, Form, Spread, Statistics
from bgfl.protocol.tensors import Array

_BINS = 16
_SMALLEST_EXPONENT, _PRECISE_BITS = -400, 40
_ARRAY_VALUES = 1 << 24


def summarise(source: Source, data: DataSettings, least: int, offered: Collection[str] | None = None) -> Statistics:
    """`offered` has the keys of the columns that may be described."""
    if len(source) < 3 * least:
        raise DataError(f"{source.origin} has {len(source)} rows, and statistics need {3 * least}")
    guide = source.guide if isinstance(source, OwnSource) else source
    is_labelled = guide.y is not None if isinstance(guide, Arrays) else bool(data.target)
    targets = [_target(source, cells, data, least) for cells in source.targets(data)] if is_labelled else []
    found = Statistics(rows=len(source), target=next(iter(targets), None), further_targets=tuple(targets[1:]))
    if isinstance(guide, Table):
        dropped = {*map(guide.find, data.drop)}
        names = input_names(guide, data) if targets else [name for name in guide.frame.columns if name not in dropped]
        columns = (_input(guide, name, data, least) for name in _among(names, offered))
        found = found.model_copy(update={"columns": tuple(filter(None, columns))})
    if isinstance(source, OwnSource) and source.as_given:
        return found.model_copy(update={"form": _form(source, least, offered)})
    if isinstance(source, Arrays | OwnSource):
        x = source.x if isinstance(source, Arrays) else sample_inputs(source, 3 * least)
        return found.model_copy(update={"arrays": _arrays(x, data, least)})
    return found


def file_form(source: Source, suffix: str, offered: Collection[str] | None) -> Form:
    header = _among(source.frame.columns, offered) if isinstance(source, Table) else ()
    return Form(holder="file", suffix=suffix, header=header)


def _form(source: OwnSource, least: int, offered: Collection[str] | None) -> Form | None:
    from bgfl.data.forms import form_of  # it imports PyTorch

    if isinstance(source.guide, Table):
        return Form(holder="DataFrame", header=_among(source.guide.frame.columns, offered))
    return form_of(source, least)


def _among(names: Iterable[str], offered: Collection[str] | None) -> tuple[str, ...]:
    return tuple(name for name in names if offered is None or name_key(name) in offered)


def _target(source: Source, cells: pd.Series, data: DataSettings, least: int) -> ColumnStatistics:
    data = _with_common_markers(cells, data, least)
    if kind_of(source, data) != "classification":
        return _quantity(str(cells.name), source.numbers(cells, data), least)
    if isinstance(source, OwnSource) and source.as_given and source.has_pairs and source.class_names:
        cells = cells.map({index: f"{index} {name}" for index, name in enumerate(source.class_names)})
    return _categories(cells, data, least, MOST_CLASSES)


def _input(table: Table, name: str, data: DataSettings, least: int) -> ColumnStatistics | None:
    cells = table.column(name)
    data = _with_common_markers(cells, data, least)
    if is_no_input(table, name, data):
        return None
    kind = column_kind(table, name, data)
    if kind == "category":
        return _categories(cells, data, least, MOST_CATEGORIES)
    values = table.days(cells, data) if kind == "date" else table.numbers(cells, data)
    column = _quantity(name, values, least)
    if kind == "number" or column.spread is None:
        return column
    inner = np.sort(values[~np.isnan(values)])[least:-least]
    trend = bool(np.ptp(inner) >= DAYS_FOR_A_TREND)
    return column.model_copy(update={"kind": kind, "trend": trend, "cycles": cycles_in(inner)})


def _with_common_markers(cells: pd.Series, data: DataSettings, least: int) -> DataSettings:
    """Asking with and without a rare marker would show whether a row has that value."""

    def count(marker: str | float) -> int:
        key = label_key(marker)
        if is_number(key):
            return int((pd.to_numeric(cells, errors="coerce") == float(key)).sum())
        text, only = cells.astype("str"), DataSettings(missing=(marker,))
        return int((is_missing(text, only) & ~is_missing(text, DataSettings())).sum())

    return data.model_copy(update={"missing": tuple(each for each in data.missing if count(each) >= least)})


def _categories(cells: pd.Series, data: DataSettings, least: int, most: int) -> ColumnStatistics:
    codes, names = labels(cells, data)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    shown = {names[code]: int(counts[code]) for code in np.argsort(-counts, kind="stable")[:most]}
    categories = {name: count for name, count in shown.items() if count >= least}
    return ColumnStatistics(name=str(cells.name), kind="category", gaps=_gaps(codes < 0, least), categories=categories)


def _quantity(name: str, values: Array, least: int) -> ColumnStatistics:
    missing = np.isnan(values)
    return ColumnStatistics(name=name, kind="number", gaps=_gaps(missing, least), spread=_spread(values, least))


def _gaps(missing: Array, least: int) -> int:
    return count if (count := int(missing.sum())) >= least else 0


def _spread(values: Array, least: int) -> Spread | None:
    """The `least` lowest and highest values count as the edge of a bin, so that no mean or deviation tells of one."""
    known = values[np.isfinite(values)].astype(np.float64)
    if len(known) < 3 * least:
        return None
    low, high = map(float, np.partition(known, (least - 1, -least))[[least - 1, -least]])
    step = max((high - low) / _BINS, math.ldexp(max(abs(low), abs(high)), -_PRECISE_BITS))
    exponent = max(_SMALLEST_EXPONENT, math.frexp(step)[1]) if step else _SMALLEST_EXPONENT
    width = math.ldexp(1, exponent)
    first, last = math.floor(low / width), math.floor(high / width)
    tamed = known.clip(first * width, math.ceil(high / width) * width)
    inside = known[(known >= first * width) & (known < (last + 1) * width)]
    counts = np.bincount((np.floor(inside / width) - first).astype(np.int64))
    bins = {first + index: int(count) for index, count in enumerate(counts) if count >= least}
    if low == high:
        return Spread(mean=low, deviation=0, exponent=exponent, bins=bins)
    return Spread(mean=float(tamed.mean()), deviation=float(tamed.std()), exponent=exponent, bins=bins)


def _arrays(x: Array, data: DataSettings, least: int) -> ArrayStatistics:
    """Markers are not applied, since one row has many values, and could hold all of a marker's."""
    x = x[:: 1 + min(x.size // _ARRAY_VALUES, len(x) // (3 * least) - 1)]
    fitted = fit_arrays(x, DataSettings(scale=data.scale))
    scaling = fitted["scaling"]
    parts = [x] if len(scaling.means) == 1 else np.moveaxis(x, scaling.axis + 1, 0)
    spreads = (_spread(part.ravel(), least * part[0].size) or Spread(mean=0, deviation=0) for part in parts)
    return ArrayStatistics(
        layout=fitted["layout"],
        shape=x.shape[1:],
        axis=scaling.axis,
        spreads=tuple(Spread(mean=each.mean, deviation=each.deviation) for each in spreads),
    )
