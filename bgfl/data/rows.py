"""Encoded examples, ready for a model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.tensors import Array, Tensors


@dataclass(frozen=True, eq=False)
class Rows:
    """`x` is float32. `y` is an int64 class index or a float32 standardised target. `skipped` had no target."""

    x: Array
    y: Array
    skipped: int = 0

    def __len__(self) -> int:
        return len(self.y)

    def take(self, indices: ArrayLike) -> Self:
        rows = np.asarray(indices, np.int64)
        return type(self)(self.x[rows], self.y[rows])

    def to_tensors(self) -> Tensors:
        return {"x": self.x, "y": self.y}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        if tensors.keys() != {"x", "y"}:
            raise ProtocolError("rows need exactly the tensors x and y")
        x, y = tensors["x"], tensors["y"]
        if x.dtype != np.float32 or y.dtype not in (np.int64, np.float32) or x.ndim < 2 or y.shape != x.shape[:1]:
            raise ProtocolError(f"rows cannot have x of {x.dtype} {x.shape} and y of {y.dtype} {y.shape}")
        return cls(np.require(x, requirements=["C", "W"]), np.require(y, requirements=["C", "W"]))
