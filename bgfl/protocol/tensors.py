"""Named tensors, their canonical bytes, and the manifest that they must fit."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from bgfl.local.buffers import Data
from bgfl.protocol.base import Record
from bgfl.protocol.errors import ProtocolError

Array = NDArray[Any]
Tensors = dict[str, Array]
Dtype = Literal["float16", "float32", "float64", "bool", "uint8", "int8", "int16", "int32", "int64"]


class TensorSpec(Record):
    """One entry of a model's state. A tied entry shares the storage of `tied_to` and is never sent."""

    role: Literal["parameter", "buffer", "frozen", "tied"]
    dtype: Dtype
    shape: tuple[int, ...]
    tied_to: str | None = None


class Manifest(Record):
    """Every tensor of a model. Versions and updates hold the moving ones: parameters and buffers."""

    tensors: dict[str, TensorSpec]

    @cached_property
    def moving(self) -> dict[str, TensorSpec]:
        return {name: spec for name, spec in self.tensors.items() if spec.role in ("parameter", "buffer")}

    @cached_property
    def moving_entries(self) -> tuple[tuple[str, Dtype, tuple[int, ...]], ...]:
        return tuple((name, spec.dtype, spec.shape) for name, spec in self.moving.items())

    @property
    def moving_bytes(self) -> int:
        return sum(np.dtype(spec.dtype).itemsize * int(np.prod(spec.shape)) for spec in self.moving.values())

    def check(self, tensors: Tensors) -> None:
        """Refuse anything but exactly the moving tensors, all finite."""
        expected = self.moving
        if strays := sorted(tensors.keys() ^ expected.keys()):
            raise ProtocolError(f"tensor '{strays[0]:.80}' is {'missing' if strays[0] in expected else 'unknown'}")
        for name, spec in expected.items():
            tensor = tensors[name]
            if tensor.shape != spec.shape:
                raise ProtocolError(f"tensor '{name}' has shape {tensor.shape}, not {spec.shape}")
            if tensor.dtype != spec.dtype:
                raise ProtocolError(f"tensor '{name}' has type {tensor.dtype}, not {spec.dtype}")
            if not np.isfinite(tensor).all():
                raise ProtocolError(f"tensor '{name}' has non-finite values")


def dump_tensors(tensors: Tensors) -> bytes:
    """Equal tensors give equal bytes: safetensors orders them by type and name."""
    return safetensors.numpy.save({name: np.asarray(tensor, order="C") for name, tensor in tensors.items()})


def load_tensors(data: Data) -> Tensors:
    try:
        return safetensors.numpy.load(bytes(data))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ProtocolError(f"not a safetensors file that NumPy can hold: {error}") from None
