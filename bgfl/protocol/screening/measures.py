"""What can be told of an update with no rows at all: its size, and whether it goes the way that the model has come."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from bgfl.protocol.tensors import Array, Manifest, Tensors

DOUBLING = 100
"""A size is the logarithm of a norm, in hundredths of a doubling."""
MOST_SIZE = 500 * DOUBLING
OUTSIZED = 2 * DOUBLING
"""Four times the usual size."""
ALIGNED = 1000
"""The travel of an update that points exactly the way that the model has come."""
_SAMPLE, _MOST_MOVED = 1 << 16, 1 << 13
_BLOCK = 1 << 16
_REACH_BITS = 20


def size_of(tensors: Iterable[Array]) -> int:
    """Rounded up. Two machines may differ by one. Nothing has `-MOST_SIZE`, and what is not finite `MOST_SIZE`."""
    flats = (tensor.reshape(-1) for tensor in tensors)
    blocks = (flat[at : at + _BLOCK] for flat in flats for at in range(0, len(flat), _BLOCK))
    with np.errstate(over="ignore", invalid="ignore"):
        squares = sum(float(wide @ wide) for wide in (block.astype(np.float64) for block in blocks))
    if not 0 < squares < math.inf:
        return MOST_SIZE if squares else -MOST_SIZE
    return max(-MOST_SIZE, min(MOST_SIZE, math.ceil(DOUBLING * math.log2(squares) / 2)))


def usual_size(latest: Iterable[int]) -> int:
    """The 30th percentile of each seat's latest size. It takes most seats to raise that."""
    sizes = sorted(latest)
    return sizes[3 * len(sizes) // 10]


def parameters_of(manifest: Manifest, tensors: Tensors) -> list[Array]:
    return [tensors[name] for name, spec in sorted(manifest.moving.items()) if spec.role == "parameter"]


def sample_of(manifest: Manifest, tensors: Tensors) -> Array:
    """Parameters at even intervals, as if they lay in one row."""
    parts, offset, stride = [np.empty(0)], 0, _stride(manifest)
    for tensor in parameters_of(manifest, tensors):
        parts.append(tensor.reshape(-1)[-offset % stride :: stride])
        offset += tensor.size
    return np.concatenate(parts, dtype=np.float64)


def _stride(manifest: Manifest) -> int:
    """It is odd, so that it does not keep to a few columns."""
    return sum(math.prod(spec.shape) for spec in manifest.moving.values() if spec.role == "parameter") // _SAMPLE | 1


class Origin:
    """Where the model began."""

    def __init__(self, manifest: Manifest, first: Tensors) -> None:
        self._manifest, self._first = manifest, sample_of(manifest, first)

    def course_to(self, base: Tensors) -> Course:
        with np.errstate(over="ignore"):
            moved = sample_of(self._manifest, base) - self._first
        return Course(moved.clip(-1e100, 1e100), _stride(self._manifest))


class Course:
    """The way that the model has come, as ±1 on the sampled values that moved most. It is the same on any machine."""

    def __init__(self, moved: Array, stride: int) -> None:
        self._moved, self._stride, distances = moved, stride, np.abs(moved)
        least = np.partition(distances, -_MOST_MOVED)[-_MOST_MOVED] if len(moved) > _MOST_MOVED else 0
        self._picked = np.flatnonzero(distances > least)
        self.places, self.signs = stride * self._picked, np.sign(moved[self._picked]).astype(np.int64)

    def along(self, sample: Array) -> float:
        return math.fsum((sample[self._picked].clip(-1e200, 1e200) * self.signs).tolist())

    def travel(self, along: float, size: int) -> int:
        """About the cosine between the course and an update of this size that goes so far along it."""
        if not self._reach:
            return 0
        norm = math.ldexp(1 + size % DOUBLING / DOUBLING, size // DOUBLING)  # a power would differ between machines
        return round(ALIGNED * max(-1, min(1, along / norm / self._reach)))

    @cached_property
    def _reach(self) -> float:
        """How far the model itself has gone along it, over its norm. Integers add up alike in any order."""
        _, exponent = math.frexp(np.abs(self._moved).max(initial=0))
        moved = np.ldexp(self._moved, _REACH_BITS - exponent).astype(np.int64)
        norm = math.sqrt(self._stride * int(moved @ moved))
        return norm and int(moved[self._picked] @ self.signs) / norm
