"""Encoded examples, ready for a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.tensors import Array, Tensors

GIVEN, FILES = "given", "files/"
"""How the names of the tensors begin that hold what `load_data` gave, or a client's files."""


class Given(Protocol):
    """The rows in the form that a model file's own functions take."""

    def open(self) -> Any: ...

    def take(self, indices: Array) -> Given: ...

    def to_tensors(self) -> Tensors: ...


@dataclass(frozen=True, eq=False)
class Stream:
    """Inputs that are read anew whenever they are indexed, so that they take no memory and augmentation goes on."""

    read: Callable[[Array], Array]
    positions: Array
    each: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return 4 * len(self) * prod(self.each)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Array | slice) -> Array:
        picked = self.positions[rows]
        return self.read(picked) if len(picked) else np.empty((0, *self.each), np.float32)

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Array:
        return self[:]

    def take(self, indices: Array, axis: int = 0) -> Self:
        return replace(self, positions=self.positions[indices])


@dataclass(frozen=True, eq=False)
class Rows:
    """`x` is float32. `y` is an int64 class index or a float32 standardised target. `skipped` had no target."""

    x: Array | Stream
    y: Array
    skipped: int = 0
    claim: int | None = None
    """How many rows a site tells others of. It counts the skipped ones, which a task's settings could single out."""
    several: Array | None = None
    """Where there are several targets, a float32 column for each. `y` is then the first."""
    given: Given | None = None
    held_out: Rows | None = None
    """Further rows that are never trained on, in a task that the sites score."""

    @property
    def claimed(self) -> int:
        return len(self) if self.claim is None else self.claim

    @property
    def targets(self) -> Array:
        return self.y if self.several is None else self.several

    def __len__(self) -> int:
        return len(self.y)

    def take(self, indices: ArrayLike) -> Self:
        rows = np.asarray(indices, np.int64)
        several = None if self.several is None else self.several[rows]
        given = None if self.given is None else self.given.take(rows)
        return type(self)(self.x.take(rows, axis=0), self.y[rows], several=several, given=given)

    def spread(self, count: int) -> Self:
        """That many rows at most, from all parts."""
        return self.take(np.linspace(0, len(self) - 1, min(count, len(self))).round())

    def to_tensors(self) -> Tensors:
        several = {} if self.several is None else {"several": self.several}
        given = self.given.to_tensors() if self.given else {}
        return {"x": np.asarray(self.x), "y": self.y} | several | given

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        own = {name: tensor for name, tensor in tensors.items() if name.startswith((GIVEN, FILES))}
        if tensors.keys() - own.keys() - {"several"} != {"x", "y"}:
            raise ProtocolError("rows need exactly the tensors x and y")
        x, y, several = tensors["x"], tensors["y"], tensors.get("several")
        if x.dtype != np.float32 or y.dtype not in (np.int64, np.float32) or x.ndim < 2 or y.shape != x.shape[:1]:
            raise ProtocolError(f"rows cannot have x of {x.dtype} {x.shape} and y of {y.dtype} {y.shape}")
        if several is not None and (several.dtype != np.float32 or several.shape[:-1] != y.shape):
            raise ProtocolError(f"rows cannot have targets of {several.dtype} {several.shape}")
        x, y = (np.require(part, requirements=["C", "W"]) for part in (x, y))
        return cls(x, y, several=several, given=_given(own, len(y)) if own else None)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Rows that only a task's own code reads cannot be joined, so the first of them stand for all."""
        if parts[0].given is not None:
            return parts[0]
        several = None if parts[0].several is None else np.concatenate([part.targets for part in parts])
        return cls(np.concatenate([part.x for part in parts]), np.concatenate([p.y for p in parts]), several=several)


def _given(tensors: Tensors, count: int) -> Given:
    # Imported here, since most tasks need neither.
    from bgfl.data.client_files import ClientFiles
    from bgfl.data.examples import Examples

    return Examples.from_tensors(tensors, count) if GIVEN in tensors else ClientFiles.from_tensors(tensors)
