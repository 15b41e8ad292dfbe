"""The form in which `load_data` gives its examples: describing it at a site, and making some up from that."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch.utils.data import TensorDataset

from bgfl.data.examples import Examples
from bgfl.data.loaded import adopt
from bgfl.data.raw import OwnSource
from bgfl.data.stand_ins import StandIns
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.limits import MAX_VALIDATION_BYTES
from bgfl.protocol.statistics import Form, Part, Statistics
from bgfl.protocol.tensors import Array

_ORIGIN = Path("the made-up rows")


def form_of(source: OwnSource, least: int) -> Form | None:
    """None unless `least` examples, from all parts of the rows, are of one form."""
    some = source.given.take(np.linspace(0, len(source) - 1, least).astype(np.int64))
    assert isinstance(some, Examples)
    named = len(source.class_names) if source.has_pairs else 0
    try:
        forms = {Form(**_described(some.value, example), named_classes=named) for example in some}
    except ValidationError, TypeError, ValueError:
        return None
    return forms.pop() if len(forms) == 1 else None


def made_up(pooled: Statistics, data: DataSettings) -> OwnSource:
    form, rows = pooled.form, StandIns(pooled)
    assert form is not None
    if form.holder == "DataFrame":
        return adopt(rows.table(form.header), _ORIGIN, None, data, as_given=True)
    if not form.parts or 8 * rows.count * sum(prod(part.shape) for part in form.parts) > MAX_VALIDATION_BYTES:
        raise DataError("the sites' examples are too large to make some up")
    columns = [_drawn(part, rows) for part in form.parts]
    names = {str(index): str(index) for index in range(form.named_classes)}
    if pooled.target:
        last, labels = form.parts[-1], rows.targets()
        if names:
            names |= dict(label.partition(" ")[::2] for label in reversed(pooled.target.categories))
            labels = np.array([str(label).partition(" ")[0] for label in labels], np.int64)
        columns[-1] = labels.astype(str if last.type == "text" else last.dtype).reshape(-1, *last.shape)
    source = adopt(_held(form, columns), _ORIGIN, None, data, as_given=True)
    return replace(source, class_names=tuple(names.values()))


def _described(holder: Any, example: Any) -> dict[str, Any]:
    if isinstance(holder, dict):
        return {"holder": "dict", "parts": tuple(map(_part, example, holder, strict=True))}
    if isinstance(holder, tuple | TensorDataset):
        return {
            "holder": "tuple" if isinstance(holder, tuple) else "TensorDataset",
            "parts": tuple(map(_part, example)),
        }
    if isinstance(example, Mapping):
        return {"holder": "dicts", "parts": tuple(map(_part, example.values(), example, strict=True))}
    if isinstance(example, tuple | list):
        return {"holder": "tuples", "parts": tuple(map(_part, example))}
    return {"holder": "values", "parts": (_part(example),)}


def _part(value: Any, name: str = "") -> Part:
    if isinstance(value, str):
        return Part(name=name, type="text")
    kind = "tensor" if isinstance(value, torch.Tensor) else "scalar" if isinstance(value, int | float) else "array"
    values = np.asarray(value)
    return Part.model_validate({"name": name, "type": kind, "dtype": values.dtype.name, "shape": values.shape})


def _drawn(part: Part, rows: StandIns) -> Array:
    """Between 0 and 1, where whole numbers are valid as tokens, masks and labels alike."""
    if part.type == "text":
        return np.full(rows.count, "made up")
    values = rows.random.random((rows.count, *part.shape))
    return (values if part.dtype.startswith("float") else values > 0.5).astype(part.dtype)


def _held(form: Form, arrays: list[Array]) -> Any:
    columns: list[Any] = [
        torch.from_numpy(array) if part.type == "tensor" else array if part.type == "array" else array.tolist()
        for part, array in zip(form.parts, arrays, strict=True)
    ]
    keys = [part.name for part in form.parts]
    match form.holder:
        case "tuple":
            return tuple(columns)
        case "dict":
            return dict(zip(keys, columns, strict=True))
        case "TensorDataset":
            return TensorDataset(*columns)
        case "tuples":
            return list(zip(*columns, strict=True))
        case "dicts":
            return [dict(zip(keys, example, strict=True)) for example in zip(*columns, strict=True)]
    return columns[0]
