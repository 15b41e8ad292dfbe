"""Fixing a schema on the publisher's validation rows, and encoding any site's rows by it."""

from typing import Any

import numpy as np

from bgfl.learning.cells import labels
from bgfl.learning.choices import has_rare_class, input_names, kind_of
from bgfl.learning.columns import encode_column, fit_column, mean_and_scale, positions, standardise
from bgfl.learning.raw import Arrays, Source, Table, listed
from bgfl.learning.rows import Rows
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.schema import Scaling, Schema
from bgfl.protocol.tensors import Array

__all__ = ["Rows", "encode", "encode_inputs", "fit_schema"]

MOST_CLASSES = 1000
MOST_CHANNELS = 4
_VALUES_AT_ONCE = 1 << 20


def fit_schema(validation: Source, data: DataSettings) -> Schema:
    target = _fit_target(validation, data)
    if isinstance(validation, Arrays):
        return Schema(data=data, **target, **_fit_arrays(validation.x, data))
    assert isinstance(validation, Table)
    columns = tuple(fit_column(validation, name, data) for name in input_names(validation, data))
    if not columns:
        raise DataError(f"{validation.origin} has no column left to learn from")
    width = sum(column.width for column in columns)
    return Schema(data=data, layout="flat", input_shape=(width,), columns=columns, **target)


def encode(source: Source, schema: Schema) -> Rows:
    """The rows that have a target. Raises DataError if the source does not fit the schema."""
    x = encode_inputs(source, schema)
    y, missing = _encode_target(source, schema)
    if missing.all():
        raise DataError(f"{source.origin}: no row has a value for the target")
    return Rows(x[~missing], y[~missing], int(missing.sum())) if missing.any() else Rows(x, y)


def encode_inputs(source: Source, schema: Schema) -> Array:
    """One input for every row, whether it has a target or not."""
    if isinstance(source, Arrays) and schema.scaling:
        return _encode_arrays(source, schema, schema.scaling)
    if not isinstance(source, Table) or schema.scaling:
        wanted = "an .npz file of arrays" if schema.scaling else "a table"
        raise DataError(f"{source.origin} does not fit: this task takes {wanted}")
    x, start = np.zeros((len(source), schema.input_shape[-1]), np.float32), 0
    for column in schema.columns:
        encode_column(source, column, schema.data, x[:, start : start + column.width])
        start += column.width
    return x


def _fit_target(source: Source, data: DataSettings) -> dict[str, Any]:
    cells = source.target(data)
    if kind_of(source, data) == "regression":
        mean, scale = mean_and_scale(source.numbers(cells, data))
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
        values = source.numbers(cells, schema.data)
        return ((values - schema.target_mean) / schema.target_scale).astype(np.float32), np.isnan(values)
    y, missing = positions(cells, schema.classes, schema.data)
    if (unknown := (y < 0) & ~missing).any():
        row = int(unknown.argmax())
        raise DataError(
            f"{source.place(row)}: the class '{cells.iloc[row]!s:.60}' is unknown to this task, "
            f"whose validation rows have {listed(schema.classes)}"
        )
    return y.astype(np.int64), missing


def _fit_arrays(x: Array, data: DataSettings) -> dict[str, Any]:
    shape = x.shape[1:]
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
    markers = [marker for marker in schema.data.missing if not isinstance(marker, str)]
    x = np.empty(source.x.shape, np.float32)
    count = max(1, _VALUES_AT_ONCE // int(np.prod(schema.input_shape)))
    for start in range(0, len(x), count):
        part = source.x[start : start + count]
        part = np.where(np.isin(part, markers), np.nan, part) if markers else part
        x[start : start + count] = standardise(part, means, scales, schema.data)
    return x
