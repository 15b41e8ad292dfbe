"""An update in fixed point: integers that wrap, so that a pad hides them entirely and cancels exactly.

Parameters take 32 bits. Buffers take 64, since a count and a small variance share one scale. A buffer's value goes as
its difference from version 0, so that a constant, however large, is a zero.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bgfl.local.buffers import Data, new_buffer
from bgfl.protocol.layout import blank
from bgfl.protocol.masking.pads import BLOCK
from bgfl.protocol.screening.measures import parameters_of, size_of
from bgfl.protocol.tensors import Array, Manifest, Tensors

type Pair = tuple[int, int]
"""Of the parameters, and of the buffers."""
BITS = (32, 64)


@dataclass(frozen=True)
class Term:
    """`parts` are views of `data`."""

    data: Data
    parts: tuple[Array, Array]

    def add(self, other: Term) -> None:
        for own, theirs in zip(self.parts, other.parts, strict=True):
            np.add(own, theirs, out=own)


def counts_of(manifest: Manifest) -> Pair:
    parameters, buffers = (
        sum(math.prod(spec.shape) for spec in manifest.moving.values() if spec.role == role)
        for role in ("parameter", "buffer")
    )
    return parameters, buffers


def term_bytes(counts: Pair) -> int:
    return sum(bits * count for bits, count in zip(BITS, counts, strict=True)) // 8


class Ring:
    def __init__(self, manifest: Manifest, first: Tensors) -> None:
        self._manifest, self.counts = manifest, counts_of(manifest)
        self.size = term_bytes(self.counts)
        buffers = (name for name, spec in sorted(manifest.moving.items()) if spec.role == "buffer")
        self._first = {name: first[name].astype(np.float64) for name in buffers}

    def view(self, data: Data) -> Term:
        parameters, buffers = self.counts
        return Term(data, (np.ndarray(parameters, "<u4", data, 8 * buffers), np.ndarray(buffers, "<u8", data)))

    def copy(self, term: Term) -> Term:
        room = new_buffer(self.size)
        room[:] = term.data
        return self.view(room)

    def zeros(self) -> Term:
        return self.view(np.zeros(self.size, np.uint8).data)

    def sizes(self, change: Tensors) -> Pair:
        parameters, buffers = map(size_of, self._values(change))
        return parameters, buffers

    def encode(self, change: Tensors, weight: int, exponents: Pair) -> Term:
        """Weight × change × 2^exponent. The exponents follow from the sizes, so nothing is ever clipped."""
        term = self.view(new_buffer(self.size))
        for part, values, exponent in zip(term.parts, self._values(change), exponents, strict=True):
            factor = np.float64(math.ldexp(weight, exponent))
            for integers, block in _side_by_side(part, values):
                np.rint(block * factor, out=integers, casting="unsafe")
        return term

    def decode(self, total: Term, weight: int, exponents: Pair) -> Tensors:
        """The weighted mean of the changes whose terms were added. It is the same, bit for bit, on any machine."""
        change, moved = blank(self._manifest), {name: np.empty_like(first) for name, first in self._first.items()}
        targets = parameters_of(self._manifest, change), list(moved.values())
        with np.errstate(over="ignore", invalid="ignore"):
            for part, values, exponent in zip(total.parts, targets, exponents, strict=True):
                factor = np.float64(math.ldexp(1 / weight, -exponent))
                for integers, block in _side_by_side(part, values):
                    np.multiply(integers, factor, out=block, casting="unsafe")
            for name, first in self._first.items():
                value = first + moved[name]
                np.copyto(change[name], value if change[name].dtype.kind == "f" else np.rint(value), casting="unsafe")
        return change

    def _values(self, change: Tensors) -> tuple[list[Array], list[Array]]:
        with np.errstate(over="ignore", invalid="ignore"):
            moved = [np.asarray(change[name] - first) for name, first in self._first.items()]
        return parameters_of(self._manifest, change), moved


def _side_by_side(part: Array, tensors: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
    """Blocks of the part, as signed integers, each with the tensor's values that it stands for."""
    integers, offset = part.view(f"<i{part.itemsize}"), 0
    for flat in (tensor.reshape(-1) for tensor in tensors):
        for at in range(0, len(flat), BLOCK):
            block = flat[at : at + BLOCK]
            yield integers[offset : offset + len(block)], block
            offset += len(block)
