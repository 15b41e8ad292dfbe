"""Fixing a schema on the publisher's validation rows, and encoding any site's rows by it."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from bgfl.data.cells import labels, missing_numbers
from bgfl.data.choices import has_rare_class, input_names, kind_of
from bgfl.data.columns import encode_column, fit_column, mean_and_scale, positions, standardise
from bgfl.data.raw import Arrays, Source, Table, listed
from bgfl.data.rows import Rows
from bgfl.data.series import Timeline, timeline
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.schema import Scaling, Schema
from bgfl.protocol.tensors import Array

__all__ = ["Rows", "encode", "encode_inputs", "fit_schema"]

MOST_CLASSES = 1000
MOST_CHANNELS = 4
MOST_WINDOW_BYTES = 4 << 30
_VALUES_AT_ONCE = 1 << 20


def fit_schema(validation: Source, data: DataSettings) -> Schema:
    target = _fit_target(validation, data)
    if isinstance(validation, Arrays):
        return Schema(data=data, **target, **_fit_arrays(validation.x, data))
    assert isinstance(validation, Table)
    columns = tuple(filter(None, (fit_column(validation, name, data) for name in input_names(validation, data))))
    if not columns:
        raise DataError(f"{validation.origin} has no column left to learn from")
    width = sum(column.width for column in columns)
    if data.window > 1:
        return Schema(data=data, layout="series", input_shape=(data.window, width), columns=columns, **target)
    return Schema(data=data, layout="flat", input_shape=(width,), columns=columns, **target)


def encode(source: Source, schema: Schema) -> Rows:
    """The rows that have a target. Raises DataError if the source does not fit the schema."""
    inputs = encode_inputs(source, schema)
    y, missing = _encode_target(source, schema)
    used = ~missing
    if schema.data.stride > 1:
        line = inputs.timeline or timeline(source, schema.data)
        used &= (line.last - line.own) % schema.data.stride == 0
    if not used.any():
        raise DataError(f"{source.origin}: no row has a value for the target")
    if (size := 4 * int(used.sum()) * prod(schema.input_shape)) > MOST_WINDOW_BYTES and inputs.timeline:
        raise DataError(
            f"the windows of {source.origin} would take {size / 2**30:.1f} GiB, and the limit is "
            f"{MOST_WINDOW_BYTES >> 30}. Raise data.stride or lower data.window."
        )
    x = inputs.values if used.all() and not inputs.timeline else inputs.of(np.flatnonzero(used))
    return Rows(x, y[used], int(missing.sum()))


@dataclass(frozen=True)
class Inputs:
    """The encoded values of every row. Windows repeat them many times over, so they are made on demand."""

    values: Array
    timeline: Timeline | None = None
    window: int = 1

    def of(self, rows: Array) -> Array:
        return self.values.take(self.timeline.windows(rows, self.window) if self.timeline else rows, axis=0)


def encode_inputs(source: Source, schema: Schema) -> Inputs:
    """Those of every row, whether it has a target or not."""
    if isinstance(source, Arrays) and schema.scaling:
        return Inputs(_encode_arrays(source, schema, schema.scaling))
    if not isinstance(source, Table) or schema.scaling:
        wanted = "an .npz file of arrays" if schema.scaling else "a table"
        raise DataError(f"{source.origin} does not fit: this task takes {wanted}")
    x, start = np.zeros((len(source), schema.input_shape[-1]), np.float32), 0
    for column in schema.columns:
        encode_column(source, column, schema.data, x[:, start : start + column.width])
        start += column.width
    return Inputs(x, timeline(source, schema.data), schema.data.window) if schema.data.window > 1 else Inputs(x)


def _quantities(source: Source, data: DataSettings) -> Array:
    values = source.numbers(source.target(data), data)
    return values if data.cap is None else values.clip(max=data.cap)


def _fit_target(source: Source, data: DataSettings) -> dict[str, Any]:
    cells = source.target(data)
    if kind_of(source, data) == "regression":
        mean, scale = mean_and_scale(_quantities(source, data))
        return {"kind": "regression", "target_mean": mean, "target_scale": scale}
    codes, classes = labels(cells, data)
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise DataError(
            f"{source.origin}: a classification needs 2 to {MOST_CLASSES} classes in the validation rows, "
            f"but '{cells.name}' has {len(classes)}: {listed(classes, 5)}"
        )
    counts = np.bincount(codes[codes >= 0])
    balanced = has_rare_class(counts) if data.balance == "auto" else data.balance
    weights = (counts.mean() / counts).tolist() if balanced else []
    return {"kind": "classification", "classes": classes, "class_weights": weights}


def _encode_target(source: Source, schema: Schema) -> tuple[Array, Array]:
    cells = source.target(schema.data)
    if schema.kind == "regression":
        values = _quantities(source, schema.data)
        return ((values - schema.target_mean) / schema.target_scale).astype(np.float32), np.isnan(values)
    y, missing = positions(cells, schema.classes, schema.data)
    if (unknown := (y < 0) & ~missing).any():
        problem = f"is a class unknown to this task, whose validation rows have {listed(schema.classes)}"
        raise source.fault(cells, unknown, problem)
    return y.astype(np.int64), missing


def _fit_arrays(x: Array, data: DataSettings) -> dict[str, Any]:
    shape, x = x.shape[1:], _without_markers(x, data)
    axis = 0 if len(shape) > 2 and (shape[-1] > MOST_CHANNELS or shape[0] <= shape[-1]) else len(shape) - 1
    features = np.moveaxis(x, axis + 1, 0)
    pixels = len(shape) <= 2 and _share_one_range(features)
    is_image = len(shape) == 3 or (len(shape) == 2 and pixels and min(shape) >= 8)
    statistics = [mean_and_scale(part) for part in ([x] if pixels else features)] if data.scale else [(0.0, 1.0)]
    means, scales = zip(*statistics, strict=True)
    return {
        "layout": "image" if is_image else "series" if len(shape) == 2 else "flat",
        "input_shape": shape,
        "scaling": Scaling(axis=axis, means=means, scales=scales),
    }


def _without_markers(x: Array, data: DataSettings) -> Array:
    markers = missing_numbers(data)
    return np.where(np.isin(x, markers), np.nan, x) if markers else x


def _share_one_range(features: Array) -> bool:
    """Pixels do. Scaled one by one, a pixel that is nearly always dark would swamp the others."""
    within = tuple(range(1, features.ndim))
    lowest, highest = np.fmin.reduce(features, axis=within), np.fmax.reduce(features, axis=within)
    spans = highest.astype(np.float64) - lowest
    return len(features) >= 8 and bool(np.median(spans) >= 0.75 * (float(highest.max()) - float(lowest.min())))


def _encode_arrays(source: Arrays, schema: Schema, scaling: Scaling) -> Array:
    if source.x.shape[1:] != schema.input_shape:
        raise DataError(
            f"{source.origin}: each x has shape {source.x.shape[1:]}, but this task takes {schema.input_shape}"
        )
    along = [-1 if axis == scaling.axis else 1 for axis in range(len(schema.input_shape))]
    means, scales = np.reshape(scaling.means, along), np.reshape(scaling.scales, along)
    x = np.empty(source.x.shape, np.float32)
    count = max(1, _VALUES_AT_ONCE // prod(schema.input_shape))
    for start in range(0, len(x), count):
        part = _without_markers(source.x[start : start + count], schema.data)
        x[start : start + count] = standardise(part, means, scales, schema.data)
    return x
