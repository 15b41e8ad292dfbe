"""Read-outs: a few sums of a term's values, each with a sign. They are linear, so those of a sum are their sums.

They are a count sketch of the parameters, the parameters along the model's course, and a count sketch of the buffers.
The sketches are drawn only once every masked update is fixed, so no member can hide anything from them.
"""

from collections.abc import Sequence

import numpy as np

from bgfl.protocol.masking.pads import BLOCK, Stream
from bgfl.protocol.masking.ring import BITS, Pair, Term
from bgfl.protocol.screening.measures import Course
from bgfl.protocol.tensors import Array

_MOST_BUCKETS, _VALUES_A_BUCKET = 64, 64
"""A small model gets fewer buckets, so that they tell next to nothing of its update."""
_SKETCH_ERROR = 32
"""An honest sketch's square is at most 1 + this ÷ buckets times the true one, but for one time in a million."""


def buckets_for(count: int) -> int:
    return count and 1 << (max(1, min(_MOST_BUCKETS, count // _VALUES_A_BUCKET)).bit_length() - 1)


class ReadOuts:
    def __init__(self, counts: Pair, seed: bytes, course: Course) -> None:
        self._seed, self.course, self._buckets = seed, course, tuple(map(buckets_for, counts))
        self.bits = (BITS[0],) * (self._buckets[0] + 1) + (BITS[1],) * self._buckets[1]
        """Of each read-out."""

    def of(self, term: Term) -> tuple[int, ...]:
        stream, (parameters, buffers) = Stream(self._seed), term.parts
        along = int(parameters[self.course.places].astype(np.int64) @ self.course.signs)
        sketches = _sketch(parameters, self._buckets[0], stream), _sketch(buffers, self._buckets[1], stream)
        return self.wrapped([*sketches[0], along, *sketches[1]])

    def wrapped(self, values: Sequence[int]) -> tuple[int, ...]:
        return tuple(wrap(value, bits) for value, bits in zip(values, self.bits, strict=True))

    def along(self, values: Sequence[int]) -> int:
        return values[self._buckets[0]]

    def least_squares(self, values: Sequence[int]) -> int:
        """What the squared norm of the term's parameters must be at least."""
        count = self._buckets[0]
        return sum(value * value for value in values[:count]) * count // (count + _SKETCH_ERROR)


def wrap(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def _sketch(part: Array, buckets: int, stream: Stream) -> list[int]:
    """One random byte gives each value its bucket and its sign."""
    bins = np.zeros(256, part.dtype)
    for at in range(0, len(part), BLOCK):
        block = part[at : at + BLOCK]
        np.add.at(bins, stream.take(len(block)), block)
    signed = (bins[:128] - bins[128:]).tolist()
    return [sum(signed[bucket::buckets]) for bucket in range(buckets)]
