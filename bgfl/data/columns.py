"""Fitting and encoding one column of a table."""

from typing import Literal

import numpy as np
import pandas as pd

from bgfl.data.cells import label_key, labels, numbers, sample
from bgfl.data.dates import cycles_in, looks_like_dates, phases
from bgfl.data.raw import Table
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.schema import Column
from bgfl.protocol.tensors import Array

MOST_CATEGORIES = 100
FEW_VALUES = 20
DAYS_FOR_A_TREND = 60
_MEASURE = r"[(+\-−$€£¥ ]{0,3}\d[\d.,' ]*(\s?[%‰°$€£)-]\D{0,3}|\s\D{1,6})?"
"""A number in a notation that is not read, such as 12 kg or $1,200. As a category it would quietly be useless."""
_GLUED_UNIT = rf"{_MEASURE}|\d+[a-z]{{1,4}}"
_FEW_CODES = 3
KNOT_SHARES = np.linspace(0.02, 0.98, 13)
CLIP = 20.0
"""Standardised inputs end here, so that one wild reading cannot wreck a step."""


def column_kind(table: Table, name: str, data: DataSettings) -> Literal["number", "category", "date"]:
    """Text among numbers is taken for a fault to report, unless the column holds a few labels, or codes."""
    cells = table.column(name)
    if name in map(table.find, data.categories):
        return "category"
    if looks_like_dates(cells, data):
        return "date"
    values, strays = numbers(cells, data)
    if not strays.any():
        return "number"
    some = sample(cells)
    present = strays.sum() + (~np.isnan(values)).sum()
    if some.nunique() <= min(FEW_VALUES, len(some) / 2):
        return "category" if strays.sum() >= present / 20 else "number"
    if some.str.fullmatch(_MEASURE).mean() > 0.5 and 2 * strays.sum() > present:
        return "number"
    return "category" if 2 * strays.sum() > present or _are_codes(cells[strays], values) else "number"


def _are_codes(text: pd.Series, values: Array) -> bool:
    """Whole numbers among which the text also varies and has digits, as in tickets, postcodes and part numbers."""
    codes = text[text.str.contains(r"\d") & text.str.contains(r"[^\W\d]") & ~text.str.fullmatch(_GLUED_UNIT)]
    is_varied = codes.nunique() >= _FEW_CODES and 2 * len(codes) > len(text) and len(codes) >= len(values) / 100
    return is_varied and not (values[~np.isnan(values)] % 1).any()


def fit_column(table: Table, name: str, data: DataSettings) -> Column | None:
    """None for a column that gives no input, such as an empty one."""
    cells, kind = table.column(name), column_kind(table, name, data)
    if kind == "category":
        codes, names = labels(cells, data)
        counts = np.bincount(codes[codes >= 0])
        commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        # Good and Turing: values not seen yet are about as common as those that were seen once.
        rare_share = 1 - int(counts[commonest].sum(where=counts[commonest] > 1)) / max(1, int(counts.sum()))
        categories = tuple(names[code] for code in sorted(commonest))
        return Column(name=name, kind=kind, categories=categories, rare_share=round(rare_share, 2))
    values = table.days(cells, data) if kind == "date" else table.numbers(cells, data)
    if (missing := np.isnan(values)).all():
        return None
    mean, scale = mean_and_scale(values) if data.scale or kind == "date" else (0.0, 1.0)
    column = Column(name=name, kind=kind, mean=mean, scale=scale, marks_missing=bool(missing.any()))
    if kind == "date":
        trend = bool(np.ptp(values[~missing]) >= DAYS_FOR_A_TREND)
        column = column.model_copy(update={"trend": trend, "cycles": cycles_in(values)})
    elif data.scale:
        column = with_knots(column, np.quantile(values[~missing], KNOT_SHARES, method="nearest"))
    return column if column.width else None


def with_knots(column: Column, quantiles: Array) -> Column:
    """A column with two values gains nothing from them."""
    knots = np.unique(((quantiles - column.mean) / column.scale).clip(-CLIP, CLIP).round(3))
    return column.model_copy(update={"knots": tuple(knots.tolist())}) if len(knots) > 2 else column


def encode_column(table: Table, column: Column, data: DataSettings, out: Array) -> None:
    """Fill `out`, which is zero and has the column's width."""
    cells = table.column(column.name)
    if column.kind == "category":
        out[np.arange(len(out)), positions(cells, column.categories, data)[0]] = 1
        return
    values = table.days(cells, data) if column.kind == "date" else table.numbers(cells, data)
    inputs = [standardise(values, column.mean, column.scale, data)] if column.kind == "number" or column.trend else []
    inputs += [np.isnan(values)] if column.marks_missing else []
    out[:] = np.column_stack(inputs + [phases(values, cycle) for cycle in column.cycles])


def positions(cells: pd.Series, vocabulary: tuple[str, ...], data: DataSettings) -> tuple[Array, Array]:
    """Each cell's index in the vocabulary, or -1; and a mask of the cells that are missing rather than unknown."""
    codes, names = labels(cells, data)
    known = {label_key(name): index for index, name in enumerate(vocabulary)}
    return np.array([*(known.get(label_key(name), -1) for name in names), -1])[codes], codes < 0


def mean_and_scale(values: Array) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    if not len(known):
        return 0.0, 1.0
    mean, deviation = float(known.mean(dtype=np.float64)), float(known.std(dtype=np.float64))
    return mean, usable_scale(mean, deviation)


def usable_scale(mean: float, deviation: float) -> float:
    """A column that is constant here may vary elsewhere, and its rounding noise must not be magnified."""
    return deviation if deviation > 1e-12 * abs(mean) else abs(mean) or 1.0


def standardise(values: Array, mean: float | Array, scale: float | Array, data: DataSettings) -> Array:
    """A missing value becomes the mean."""
    scaled: Array = np.nan_to_num((values - mean) / scale, copy=False, posinf=0, neginf=0)
    return scaled.clip(-CLIP, CLIP, out=scaled) if data.scale else scaled
