"""Columns whose values are unlike those that a schema was fitted to."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from bgfl.data.cells import missing_numbers
from bgfl.data.columns import positions
from bgfl.data.raw import Arrays, OwnSource, Source, Table, quoted
from bgfl.protocol.schema import Scaling, Schema
from bgfl.protocol.tensors import Array

FAR = 10
"""In standard deviations. By Chebyshev's inequality, at most 1% of the fitted rows lie this far from their mean."""
_NOTABLE = 0.02
_SHIFTED, _MOST = 5, 0.5
_ARRAY_VALUES = 1 << 18


@dataclass(frozen=True)
class Misfit:
    """`share` of the rows have a value in this column that is out of range or unknown, and `far` lie past FAR."""

    column: str
    problem: str
    share: float
    far: float = 0.0

    def __str__(self) -> str:
        return f"{self.column}: {100 * self.share:.3g}% of the rows {self.problem}"


def misfits(source: Source, schema: Schema) -> list[Misfit]:
    """Empty for rows like the fitted ones. Dates are left alone, since they move on."""
    if isinstance(source, Table):
        return list(_in_table(source, schema))
    if not schema.scaling or not schema.data.scale:
        return []
    rows = np.arange(0, len(source), 1 + len(source) * prod(schema.input_shape) // _ARRAY_VALUES)
    assert isinstance(source, Arrays | OwnSource)
    x = source.x[rows] if isinstance(source, Arrays) else source.inputs(rows)
    return list(_in_arrays(x.reshape(-1, *schema.input_shape), schema, schema.scaling))


def _in_table(table: Table, schema: Schema) -> Iterator[Misfit]:
    for column in schema.columns:
        cells, name = table.column(column.name), f"column {quoted(column.name)}"
        if column.kind == "number" and schema.data.scale:
            yield from _out_of_range(name, table.numbers(cells, schema.data), column.mean, column.scale)
        elif column.kind == "category":
            known, missing = positions(cells, column.categories, schema.data)
            unknown = (known < 0) & ~missing
            if (share := float(unknown.mean())) > _NOTABLE + min(2 * column.rare_share, (1 + column.rare_share) / 2):
                example = quoted(cells.iloc[unknown.argmax()])
                yield Misfit(name, f"have a category that the model does not know, such as {example}", share)


def _in_arrays(x: Array, schema: Schema, scaling: Scaling) -> Iterator[Misfit]:
    some = x.astype(np.float64)
    some[np.isin(some, missing_numbers(schema.data))] = np.nan
    if len(scaling.means) == 1:
        yield from _out_of_range("x", some, scaling.means[0], scaling.scales[0])
        return
    for index, values in enumerate(np.moveaxis(some, scaling.axis + 1, 0)):
        yield from _out_of_range(f"feature {index} of x", values, scaling.means[index], scaling.scales[index])


def _out_of_range(name: str, values: Array, mean: float, scale: float) -> Iterator[Misfit]:
    distances = np.abs(values - mean) / scale
    far, shifted = float((distances > FAR).mean()), float((distances > _SHIFTED).mean())
    if far > _NOTABLE or shifted > _MOST:
        typical = np.median(values[distances > (_SHIFTED if shifted > _MOST else FAR)])
        problem = f"lie far outside the training range, near {typical:.4g} where it had {mean:.4g} ± {scale:.2g}"
        yield Misfit(name, f"{problem}; check the unit", shifted if shifted > _MOST else far, far)
