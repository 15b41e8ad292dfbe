"""Whatever `load_data` gave: counting its examples, taking some of them, and sharing those as validation rows."""

import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset

from bgfl.data.model_file import ModelError
from bgfl.data.rows import GIVEN
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.tensors import Array, Tensors

_FORM = "bgfl form"
_PARALLEL = (tuple, dict, TensorDataset)
"""These hold an array for each part of an example. Any other Dataset holds whole examples."""


@dataclass(frozen=True, eq=False)
class Examples:
    value: Any

    def __post_init__(self) -> None:
        if isinstance(self.value, DataLoader):
            raise ModelError(
                "load_data must return the Dataset itself; make the DataLoader in train(model, rows, step)"
            )
        if not all(hasattr(part, "__len__") or isinstance(part, IterableDataset) for part in self._parts()):
            raise ModelError("load_data must return (x, y), a pandas DataFrame, or a Dataset with a length")
        if isinstance(self.value, _PARALLEL) and len(lengths := {len(part) for part in self._parts()}) != 1:
            raise ModelError(f"the parts that load_data returns must be equally long, not {sorted(lengths)}")

    @property
    def is_iterable(self) -> bool:
        return isinstance(self.value, IterableDataset)

    def open(self) -> Any:
        return self.value

    def take(self, indices: Array) -> Self:
        return type(self)(_picked(self.value, indices))

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.value, _PARALLEL):
            return zip(*(_positional(part) for part in self._parts()), strict=True)
        if self.is_iterable or isinstance(self.value, pd.DataFrame | pd.Series):
            return (example for example in _positional(self.value))
        return (self.value[index] for index in range(len(self.value)))

    def inputs(self, indices: Array) -> Array:
        """The first part of each of those examples."""
        if isinstance(self.value, _PARALLEL):
            return np.asarray(_picked(self._parts()[0], indices))
        return np.stack([np.asarray(_first(example)) for example in self.take(indices)])

    def to_tensors(self) -> Tensors:
        """A Dataset's examples are drawn once, so that all nodes score the same ones."""
        whole = isinstance(self.value, (*_PARALLEL, pd.DataFrame, np.ndarray, torch.Tensor))
        torch.save(_stored(self.value if whole else list(self)), file := io.BytesIO())
        return {GIVEN: np.frombuffer(file.getvalue(), np.uint8)}

    @classmethod
    def from_tensors(cls, tensors: Tensors, count: int) -> Self:
        try:
            examples = cls(_restored(torch.load(io.BytesIO(tensors[GIVEN].tobytes()), weights_only=True)))
        except (pickle.UnpicklingError, ModelError, EOFError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise ProtocolError(f"the shared examples cannot be read: {error!s:.200}") from None
        if len(examples._parts()[0]) != count:
            raise ProtocolError("the shared examples are not as many as their labels")
        return examples

    def _parts(self) -> list[Any]:
        if isinstance(self.value, TensorDataset):
            return list(self.value.tensors)
        if isinstance(self.value, dict):
            return list(self.value.values())
        return list(self.value) if isinstance(self.value, tuple) else [self.value]


class _Passing(IterableDataset[Any]):
    """Some examples of a Dataset that can only be read from its start."""

    def __init__(self, whole: IterableDataset[Any], indices: Array) -> None:
        self._whole, self._wanted = whole, set(indices.tolist())

    def __len__(self) -> int:
        return len(self._wanted)

    def __iter__(self) -> Iterator[Any]:
        examples = enumerate(islice(self._whole, max(self._wanted, default=-1) + 1))
        return (example for index, example in examples if index in self._wanted)


def _positional(part: Any) -> Any:
    return part.to_numpy() if isinstance(part, pd.DataFrame | pd.Series) else part


def _first(example: Any) -> Any:
    return example[0] if isinstance(example, tuple | list) else example


def _picked(value: Any, indices: Array) -> Any:
    match value:
        case pd.DataFrame() | pd.Series():
            return value.iloc[indices].reset_index(drop=True)
        case np.ndarray() | torch.Tensor():
            return value[indices]
        case list():
            return [value[index] for index in indices]
        case TensorDataset():
            return TensorDataset(*_picked(value.tensors, indices))
        case tuple() | dict():
            return _each(value, lambda part: _picked(part, indices))
        case IterableDataset():
            return _Passing(value, indices)
    return Subset(value, indices.tolist())


def _each(parts: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(parts, Mapping):
        return {name: change(part) for name, part in parts.items()}
    return tuple(map(change, parts)) if isinstance(parts, tuple) else list(map(change, parts))


def _stored(value: Any) -> Any:
    """In the types that PyTorch loads without running code."""
    match value:
        case torch.Tensor():
            return value.detach().cpu().clone()  # a view would be saved with all the rows behind it
        case np.generic():
            return value.item()
        case np.ndarray():
            return {_FORM: "array", "of": torch.tensor(value.copy()) if value.dtype.kind in "biuf" else value.tolist()}
        case pd.DataFrame() | pd.Series():
            columns = pd.DataFrame(value)
            return {_FORM: type(value).__name__, "of": torch.tensor(np.frombuffer(columns.to_parquet(), np.uint8))}
        case TensorDataset():
            return {_FORM: "TensorDataset", "of": _stored(value.tensors)}
        case tuple() | list() | Mapping():
            return _each(value, _stored)
        case str() | int() | float() | None:
            return value
    raise ModelError(f"validation examples can hold tensors, arrays, numbers and text, but no {type(value).__name__}")


def _restored(value: Any) -> Any:
    match value:
        case {"bgfl form": "array", "of": values}:
            return np.asarray(values)
        case {"bgfl form": "TensorDataset", "of": tensors}:
            return TensorDataset(*tensors)
        case {"bgfl form": form, "of": packed}:
            frame = pd.read_parquet(io.BytesIO(packed.numpy().tobytes()))
            return frame.iloc[:, 0] if form == "Series" else frame
        case tuple() | list() | dict():
            return _each(value, _restored)
    return value
