"""A schema from the sites' pooled statistics, for a publisher that has no rows."""

from typing import Any

import numpy as np

from bgfl.data.cells import in_natural_order, label_key
from bgfl.data.columns import MOST_CATEGORIES, usable_scale
from bgfl.data.preprocessing import table_schema
from bgfl.data.raw import listed
from bgfl.data.rows import Rows
from bgfl.data.targets import class_fields
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.schema import Column, Scaling, Schema
from bgfl.protocol.statistics import ColumnStatistics, Spread, Statistics

_STAND_INS = 64
_WITHHELD = "A site withholds what covers fewer rows than its `min_rows`"


def schema_from(pooled: Statistics, data: DataSettings) -> Schema:
    if pooled.target is None:
        raise DataError("say which column to predict, with data.target")
    target = _target(pooled.target, data)
    data = data.model_copy(update={"kind": target["kind"]})
    if arrays := pooled.arrays:
        means, scales = zip(*(_scaling(each if data.scale else None) for each in arrays.spreads), strict=True)
        scaling = Scaling(axis=arrays.axis, means=means, scales=scales)
        return Schema(data=data, layout=arrays.layout, input_shape=arrays.shape, scaling=scaling, **target)
    columns = tuple(filter(None, (_column(each, pooled.rows, data) for each in pooled.columns)))
    if not columns:
        raise DataError(f"most sites describe no column to learn from. {_WITHHELD}")
    categories = tuple(each.name for each in columns if each.kind == "category")
    return table_schema(data.model_copy(update={"categories": categories}), columns, target)


def stand_in_rows(schema: Schema) -> Rows:
    """Random ones, on which to try the model before it is published."""
    random, count = np.random.default_rng(0), max(_STAND_INS, len(schema.classes))
    y = np.arange(count) % len(schema.classes) if schema.classes else random.standard_normal(count, np.float32)
    x = random.standard_normal((count, *schema.input_shape), np.float32)
    return Rows(x if schema.data.scale else np.zeros_like(x), y)


def _target(target: ColumnStatistics, data: DataSettings) -> dict[str, Any]:
    if target.kind == "category":
        if len(classes := _ordered(list(target.categories))) < 2:
            raise DataError(f"a classification needs two classes, but the sites show {listed(classes)}. {_WITHHELD}")
        return class_fields(classes, np.array([target.categories[name] for name in classes]), data)
    if target.spread is None:
        raise DataError(f"no site has enough values of the target. {_WITHHELD}")
    mean, scale = _scaling(_capped(target.spread, data.cap))
    return {"kind": "regression", "target_mean": mean, "target_scale": scale}


def _capped(spread: Spread, cap: float | None) -> Spread:
    """From the histogram. If sites applied the cap, moving it would read their values off one by one."""
    if cap is None or not any(counts := list(spread.bins.values())):
        return spread
    middles = np.ldexp(np.array(list(spread.bins), np.float64) + 0.5, spread.exponent).clip(max=cap)
    mean = float(np.average(middles, weights=counts))
    deviation = float(np.average((middles - mean) ** 2, weights=counts)) ** 0.5
    return spread.model_copy(update={"mean": mean, "deviation": deviation})


def _column(pooled: ColumnStatistics, rows: int, data: DataSettings) -> Column | None:
    if pooled.kind == "category":
        names = list(pooled.categories)[:MOST_CATEGORIES]
        rare = 1 - sum(pooled.categories[name] for name in names) / max(1, rows - pooled.gaps)
        column = Column(
            name=pooled.name, kind="category", categories=_ordered(names), rare_share=round(max(0, rare), 2)
        )
        return column if names else None
    if pooled.spread is None:
        return None
    mean, scale = _scaling(pooled.spread if data.scale or pooled.kind == "date" else None)
    dates = pooled.model_dump(include={"trend", "cycles"}) if pooled.kind == "date" else {}
    column = Column(name=pooled.name, kind=pooled.kind, mean=mean, scale=scale, marks_missing=pooled.gaps > 0, **dates)
    return column if column.width else None


def _scaling(spread: Spread | None) -> tuple[float, float]:
    return (spread.mean, usable_scale(spread.mean, spread.deviation)) if spread else (0.0, 1.0)


def _ordered(names: list[str]) -> tuple[str, ...]:
    by_key = {label_key(name): name for name in names}
    return tuple(by_key[key] for key in in_natural_order(by_key))
