"""A schema from the sites' pooled statistics, for a publisher that has no rows."""

from statistics import NormalDist
from typing import Any

import numpy as np

from bgfl.data.cells import in_natural_order, label_key, name_key
from bgfl.data.columns import KNOT_SHARES, MOST_CATEGORIES, usable_scale, with_knots
from bgfl.data.preprocessing import table_schema
from bgfl.data.raw import listed, quoted
from bgfl.data.targets import class_fields, label, several_fields
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.schema import Column, Scaling, Schema, Target
from bgfl.protocol.statistics import ColumnStatistics, Spread, Statistics
from bgfl.protocol.tensors import Array

_SHOWN_SHARE = 0.8
_WITHHELD = "A site withholds what covers fewer rows than its `min_rows`"


def schema_from(pooled: Statistics, data: DataSettings) -> Schema:
    if pooled.target is None:
        raise DataError("say which column to predict, with data.target")
    target = _several(pooled, data) if pooled.further_targets else _target(pooled.target, data)
    data = data.model_copy(update={"kind": "regression" if target["kind"] == "regression" else "classification"})
    if arrays := pooled.arrays:
        means, scales = zip(*(_scaling(each if data.scale else None) for each in arrays.spreads), strict=True)
        scaling = Scaling(axis=arrays.axis, means=means, scales=scales)
        return Schema(data=data, layout=arrays.layout, input_shape=arrays.shape, scaling=scaling, **target)
    columns = tuple(filter(None, (_column(each, pooled.rows, data) for each in pooled.columns)))
    if not columns:
        raise DataError(f"most sites describe no column to learn from. {_WITHHELD}")
    categories = tuple(each.name for each in columns if each.kind == "category")
    return table_schema(data.model_copy(update={"categories": categories}), columns, target)


def with_sites_categories(schema: Schema, pooled: Statistics) -> Schema:
    """For a schema that was fitted to other rows than the sites'."""
    theirs = {name_key(each.name): each for each in pooled.columns if each.categories}
    columns = tuple(
        _with_categories(each, theirs[key], pooled.rows)
        if each.kind == "category" and (key := name_key(each.name)) in theirs
        else each
        for each in schema.columns
    )
    shape = (*schema.input_shape[:-1], sum(each.width for each in columns))
    return schema.model_copy(update={"columns": columns, "input_shape": shape}) if columns else schema


def _target(target: ColumnStatistics, data: DataSettings) -> dict[str, Any]:
    if target.kind == "category":
        if len(classes := _ordered(list(target.categories))) < 2:
            raise DataError(f"a classification needs two classes, but the sites show {listed(classes)}. {_WITHHELD}")
        return class_fields(classes, np.array([target.categories[name] for name in classes]), data)
    quantity = _quantity(target, data)
    return {"kind": "regression", "target_mean": quantity.mean, "target_scale": quantity.scale}


def _several(pooled: Statistics, data: DataSettings) -> dict[str, Any]:
    if pooled.targets[0].kind != "category":
        return several_fields([_quantity(each, data) for each in pooled.targets])
    return several_fields([label(each.name, _ordered(list(each.categories)), "the sites") for each in pooled.targets])


def _quantity(target: ColumnStatistics, data: DataSettings) -> Target:
    if target.spread is None:
        raise DataError(f"no site has enough values of the target {quoted(target.name)}. {_WITHHELD}")
    mean, scale = _scaling(_capped(target.spread, data.cap))
    return Target(name=target.name, mean=mean, scale=scale)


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
        column = _with_categories(Column(name=pooled.name, kind="category"), pooled, rows)
        return column if column.categories else None
    if pooled.spread is None:
        return None
    mean, scale = _scaling(pooled.spread if data.scale or pooled.kind == "date" else None)
    dates = pooled.model_dump(include={"trend", "cycles"}) if pooled.kind == "date" else {}
    column = Column(name=pooled.name, kind=pooled.kind, mean=mean, scale=scale, marks_missing=pooled.gaps > 0, **dates)
    if pooled.kind == "number" and data.scale:
        column = with_knots(column, _quantiles(pooled.spread, rows - pooled.gaps))
    return column if column.width else None


def _quantiles(spread: Spread, rows: int) -> Array:
    """From the histogram, unless the sites withheld much of it."""
    if sum(spread.bins.values()) <= _SHOWN_SHARE * max(0, rows):
        return spread.mean + spread.deviation * np.array([NormalDist().inv_cdf(share) for share in KNOT_SHARES])
    starts, counts = np.array(sorted(spread.bins.items()), np.float64).T
    if len(starts) > 2:
        below = np.column_stack([counts.cumsum() - counts, counts.cumsum()]).ravel() / counts.sum()
        starts = np.interp(KNOT_SHARES, below, np.column_stack([starts, starts + 1]).ravel())
    return np.ldexp(starts, spread.exponent)


def _with_categories(column: Column, pooled: ColumnStatistics, rows: int) -> Column:
    """Its own stay, and the sites' commonest fill the room that is left."""
    counts = {label_key(name): count for name, count in pooled.categories.items()}
    own = set(map(label_key, column.categories))
    names = [*column.categories, *(name for name in pooled.categories if label_key(name) not in own)][:MOST_CATEGORIES]
    rare = 1 - sum(counts.get(label_key(name), 0) for name in names) / max(1, rows - pooled.gaps)
    share = min(round(max(0, rare), 2), column.rare_share if len(names) == len(own) else 1)
    return column.model_copy(update={"categories": _ordered(names), "rare_share": share})


def _scaling(spread: Spread | None) -> tuple[float, float]:
    return (spread.mean, usable_scale(spread.mean, spread.deviation)) if spread else (0.0, 1.0)


def _ordered(names: list[str]) -> tuple[str, ...]:
    by_key = {label_key(name): name for name in names}
    return tuple(by_key[key] for key in in_natural_order(by_key))
