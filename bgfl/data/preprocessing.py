"""Fixing a schema on the publisher's validation rows, and encoding any site's rows by it."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from bgfl.data.cells import missing_numbers
from bgfl.data.choices import input_names, text_hint
from bgfl.data.columns import encode_column, fit_column, mean_and_scale, standardise
from bgfl.data.model_file import blamed
from bgfl.data.raw import Arrays, OwnSource, Source, Table, faults_stop
from bgfl.data.rows import Rows, Stream
from bgfl.data.series import Timeline, timeline
from bgfl.data.sizes import MAX_DATA_BYTES
from bgfl.data.splitting import strata
from bgfl.data.targets import encode_target, fit_target
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.schema import Column, OwnCode, Scaling, Schema
from bgfl.protocol.tensors import Array

__all__ = ["Rows", "encode", "encode_inputs", "fit_schema"]

MOST_CHANNELS = 4
_VALUES_AT_ONCE = 1 << 20
_LEAST_SAMPLE, _SAMPLE_VALUES = 100, 1 << 24


def fit_schema(validation: Source, data: DataSettings) -> Schema:
    if isinstance(validation, OwnSource):
        return _fit_own(validation, data)
    target = fit_target(validation, data)
    if isinstance(validation, Arrays):
        return Schema(data=data, **target, **fit_arrays(validation.x, data))
    assert isinstance(validation, Table)
    columns = tuple(filter(None, (fit_column(validation, name, data) for name in input_names(validation, data))))
    if not columns:
        raise DataError(f"{validation.origin} has no column left to learn from{text_hint(validation, data)}")
    return table_schema(data, columns, target)


def table_schema(data: DataSettings, columns: tuple[Column, ...], target: dict[str, Any]) -> Schema:
    width = sum(column.width for column in columns)
    if data.window > 1:
        return Schema(data=data, layout="series", input_shape=(data.window, width), columns=columns, **target)
    return Schema(data=data, layout="flat", input_shape=(width,), columns=columns, **target)


def encode(source: Source, schema: Schema) -> Rows:
    """The rows that have a target. Raises DataError if the source does not fit the schema."""
    given = source.given if isinstance(source, OwnSource) and schema.own.as_given else None
    if schema.own.as_given and given is None:
        raise DataError(f"{source.origin} does not fit: this task's code reads its data from a path")
    if schema.kind == "custom":  # its labels serve only to score like rows together
        groups = np.unique(strata(source, schema.data), return_inverse=True)[1]
        return Rows(np.zeros((len(source), 1), np.float32), groups.astype(np.int64), given=given)
    inputs = encode_inputs(source, schema)
    y, several, missing = encode_target(source, schema)
    used = ~missing
    if schema.data.stride > 1:
        line = inputs.timeline or timeline(source, schema.data)
        used &= (line.last - line.own) % schema.data.stride == 0
    if not used.any() and faults_stop():
        raise DataError(f"{source.origin}: no row has a value for the target")
    if inputs.timeline:
        windows = int(used.sum()) if faults_stop() else len(source) // schema.data.stride
        _check_room(source, "windows", windows * prod(schema.input_shape), "Raise data.stride or lower data.window")
    rows = Rows(inputs.values, y, several=several, given=given)
    rows = rows if used.all() else rows.take(np.flatnonzero(used))
    return replace(rows, x=inputs.of(np.flatnonzero(used)) if inputs.timeline else rows.x, skipped=int(missing.sum()))


@dataclass(frozen=True)
class Inputs:
    """The encoded values of every row. Windows repeat them many times over, so they are made on demand."""

    values: Array | Stream
    timeline: Timeline | None = None
    window: int = 1

    def of(self, rows: Array) -> Array:
        return self.values[self.timeline.windows(rows, self.window) if self.timeline else rows]


def encode_inputs(source: Source, schema: Schema) -> Inputs:
    """Those of every row, whether it has a target or not."""
    if isinstance(source, OwnSource):
        if schema.scaling:
            return Inputs(_streamed(source, schema, schema.scaling))
        source = source.guide
    if isinstance(source, Arrays) and schema.scaling:
        return Inputs(_encode_arrays(source, schema, schema.scaling))
    if not isinstance(source, Table) or schema.scaling:
        wanted = "an .npz file of arrays" if schema.scaling else "a table"
        raise DataError(f"{source.origin} does not fit: this task takes {wanted}")
    _check_room(source, "encoded rows", len(source) * schema.input_shape[-1], "Leave out rows or columns")
    x, start = np.zeros((len(source), schema.input_shape[-1]), np.float32), 0
    for column in schema.columns:
        encode_column(source, column, schema.data, x[:, start : start + column.width])
        start += column.width
    return Inputs(x, timeline(source, schema.data), schema.data.window) if schema.data.window > 1 else Inputs(x)


def _check_room(source: Source, what: str, values: int, remedy: str) -> None:
    if (size := 4 * values) > MAX_DATA_BYTES:
        raise DataError(
            f"the {what} of {source.origin} would take {size / 2**30:.1f} GiB, and the limit is "
            f"{MAX_DATA_BYTES >> 30}. {remedy}."
        )


def _fit_own(source: OwnSource, data: DataSettings) -> Schema:
    if not source.as_given:
        some = sample_inputs(source, _LEAST_SAMPLE)
        return Schema(data=data, **fit_target(source, data), **fit_arrays(some, data))
    is_token = source.first is not None and source.first.dtype in (np.int32, np.int64)
    return Schema(
        data=data.model_copy(update={"scale": False}),
        layout="image" if len(_shape(source)) == 3 else "flat",
        input_shape=_shape(source),
        scaling=Scaling(axis=0, means=(0,), scales=(1,)),
        own=OwnCode(as_given=True, integer_inputs=is_token),
        **fit_target(source, data) if source.has_pairs else {"kind": "custom"},
    )


def sample_inputs(source: OwnSource, least: int) -> Array:
    """From all parts of the rows, and `least` of them even if they are large."""
    if not source.has_pairs:
        raise DataError(
            f"{source.origin}: the built-in loop takes pairs of an array, always of one shape, and a target. "
            "For other examples, define train(model, rows, step) and evaluate(model, rows)"
        )
    assert source.first is not None
    count = min(len(source), max(least, _SAMPLE_VALUES // source.first.size))
    return source.inputs(np.linspace(0, len(source) - 1, count).astype(np.int64)).reshape(count, *_shape(source))


def _shape(source: OwnSource) -> tuple[int, ...]:
    return (1,) if source.first is None else source.first.shape or (1,)


def _streamed(source: OwnSource, schema: Schema, scaling: Scaling) -> Stream:
    if source.first is None or _shape(source) != schema.input_shape:
        raise DataError(f"{source.origin} does not fit: this task takes an x of shape {schema.input_shape} in each row")

    def read(rows: Array) -> Array:
        with blamed(f"reading an example of {source.origin}", DataError):
            x = source.inputs(rows).reshape(len(rows), *schema.input_shape)
        return _encode_arrays(Arrays(x, None, source.origin), schema, scaling)

    return Stream(read, np.arange(len(source)), schema.input_shape)


def fit_arrays(x: Array, data: DataSettings) -> dict[str, Any]:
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
    _check_room(source, "encoded rows", source.x.size, "Stream them from a Dataset that load_data returns")
    x = np.empty(source.x.shape, np.float32)
    count = max(1, _VALUES_AT_ONCE // prod(schema.input_shape))
    for start in range(0, len(x), count):
        part = _without_markers(source.x[start : start + count], schema.data)
        x[start : start + count] = standardise(part, means, scales, schema.data)
    return x
