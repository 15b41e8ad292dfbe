"""What is predicted: a class, a quantity, or several labels or quantities at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bgfl.data.cells import label_key, labels
from bgfl.data.choices import has_rare_class, kind_of
from bgfl.data.columns import mean_and_scale, positions
from bgfl.data.raw import OwnSource, Source, listed
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.schema import Schema, Target
from bgfl.protocol.tensors import Array

MOST_CLASSES = 1000


def fit_target(source: Source, data: DataSettings) -> dict[str, Any]:
    """The fields of a schema that describe it."""
    columns, is_quantity = source.targets(data), kind_of(source, data) == "regression"
    if len(columns) > 1:
        if is_quantity:
            return several_fields([_quantity(source, cells, data) for cells in columns])
        return several_fields([label(str(cells.name), labels(cells, data)[1], source.origin) for cells in columns])
    if is_quantity:
        target = _quantity(source, columns[0], data)
        return {"kind": "regression", "target_mean": target.mean, "target_scale": target.scale}
    codes, classes = labels(columns[0], data)
    if isinstance(source, OwnSource) and source.as_given:
        codes = columns[0].to_numpy(np.int64)
        classes = list(source.class_names or map(str, range(min(codes.max(), MOST_CLASSES) + 1)))
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise DataError(
            f"{source.origin}: a classification needs 2 to {MOST_CLASSES} classes in the validation rows, "
            f"but '{columns[0].name}' has {len(classes)}: {listed(classes, 5)}"
        )
    return class_fields(classes, np.bincount(codes[codes >= 0], minlength=len(classes)), data)


def several_fields(targets: Sequence[Target]) -> dict[str, Any]:
    kind, largest = "multilabel" if targets[0].classes else "regression", max(target.scale for target in targets)
    return {"kind": kind, "targets": targets, "target_scale": largest}


def class_fields(classes: Sequence[str], counts: Array, data: DataSettings) -> dict[str, Any]:
    counts = counts.clip(min=1)
    balanced = has_rare_class(counts) if data.balance == "auto" else data.balance
    weights = (counts.mean() / counts).tolist() if balanced else []
    return {"kind": "classification", "classes": classes, "class_weights": weights}


def encode_target(source: Source, schema: Schema) -> tuple[Array, Array | None, Array]:
    """The fields `y` and `several` of Rows, and a mask of the rows that lack a target."""
    columns, targets = source.targets(schema.data), schema.all_targets
    if len(columns) != len(targets):
        raise DataError(f"{source.origin} has {len(columns)} targets for each row, but this task has {len(targets)}")
    if isinstance(source, OwnSource) and schema.own.as_given and schema.classes:
        if source.class_names and not _are_named_alike(source.class_names, schema.classes):
            raise DataError(f"{source.origin} numbers the classes {listed(source.class_names)}, unlike this task")
        targets = (Target(name="y", classes=tuple(map(str, range(len(schema.classes))))),)
    encoded = [_encoded(source, cells, target, schema.data) for cells, target in zip(columns, targets, strict=True)]
    values, missing = zip(*encoded, strict=True)
    return values[0], np.column_stack(values).astype(np.float32) if schema.targets else None, np.any(missing, axis=0)


def _are_named_alike(own: Sequence[str], due: Sequence[str]) -> bool:
    """A class that every site withholds is known to the task by its index alone."""
    return len(own) == len(due) and all(due[index] in (name, str(index)) for index, name in enumerate(own))


def _encoded(source: Source, cells: pd.Series, target: Target, data: DataSettings) -> tuple[Array, Array]:
    if not target.classes:
        values = _quantities(source, cells, data)
        return ((values - target.mean) / target.scale).astype(np.float32), np.isnan(values)
    y, missing = positions(cells, target.classes, data)
    if (unknown := (y < 0) & ~missing).any():
        problem = f"is a class unknown to this task, which has {listed(target.classes)}"
        source.complain(cells, unknown, problem)
    return y.astype(np.int64), y < 0


def _quantities(source: Source, cells: pd.Series, data: DataSettings) -> Array:
    values = source.numbers(cells, data)
    return values if data.cap is None else values.clip(max=data.cap)


def _quantity(source: Source, cells: pd.Series, data: DataSettings) -> Target:
    mean, scale = mean_and_scale(_quantities(source, cells, data))
    return Target(name=str(cells.name), mean=mean, scale=scale)


def label(name: str, classes: Sequence[str], origin: str) -> Target:
    """One of several. If it is rare, the rows at hand may lack it."""
    keys = set(map(label_key, classes))
    usual = [pair for pair in (("0", "1"), ("no", "yes")) if len(keys) == 1 and keys < set(pair)]
    if len(classes) != 2 and not usual:
        raise DataError(
            f"{origin}: each of several targets must be a quantity, or each have two values, "
            f"but '{name}' has {len(classes)}: {listed(list(classes), 5)}"
        )
    return Target(name=name, classes=usual[0] if usual else tuple(classes))
