"""Fitting and encoding one column of a table."""

import numpy as np
import pandas as pd

from bgfl.learning.cells import label_key, labels, numbers
from bgfl.learning.raw import Table
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.schema import Column
from bgfl.protocol.tensors import Array

MOST_CATEGORIES = 100
CLIP = 20.0
"""Standardised inputs end here, so that one wild reading cannot wreck a step."""


def fit_column(table: Table, name: str, data: DataSettings) -> Column:
    cells = table.column(name)
    values, strays = numbers(cells, data)
    if strays.sum() > (~np.isnan(values)).sum():
        codes, names = labels(cells, data)
        commonest = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:MOST_CATEGORIES]
        return Column(name=name, kind="category", categories=tuple(names[code] for code in sorted(commonest)))
    values = table.numbers(cells, data)
    mean, scale = mean_and_scale(values) if data.scale else (0.0, 1.0)
    return Column(name=name, kind="number", mean=mean, scale=scale, marks_missing=bool(np.isnan(values).any()))


def encode_column(table: Table, column: Column, data: DataSettings, out: Array) -> None:
    """Fill `out`, which is zero and has the column's width."""
    cells = table.column(column.name)
    if column.kind == "category":
        out[np.arange(len(out)), positions(cells, column.categories, data)[0]] = 1
        return
    values = table.numbers(cells, data)
    if column.marks_missing:
        out[:, 1] = np.isnan(values)
    out[:, 0] = standardise(values, column.mean, column.scale, data)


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
    # A column that is constant here may vary elsewhere, and its rounding noise must not be magnified.
    return mean, deviation if deviation > 1e-12 * abs(mean) else abs(mean) or 1.0


def standardise(values: Array, mean: float | Array, scale: float | Array, data: DataSettings) -> Array:
    """A missing value becomes the mean."""
    scaled: Array = np.nan_to_num((values - mean) / scale, copy=False, posinf=0, neginf=0)
    return scaled.clip(-CLIP, CLIP, out=scaled) if data.scale else scaled
