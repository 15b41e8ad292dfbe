"""Counts by name, in a form that can be added up under masks, when nobody knows the names beforehand.

It is an invertible Bloom lookup table (Goodrich and Mitzenmacher, 2011). Each name is added into a few cells that its
hash picks. A cell with one name shows it, and taking that name out of its other cells uncovers the next.
"""

import hashlib
from collections.abc import Iterable, Mapping

import numpy as np

from bgfl.protocol.tensors import Array

LIMB_BITS = 48
"""Of a lane's 64, so that 65,536 nodes can add theirs with no carry."""
_COPIES, _LEAST_WIDTH = 6, 12
_HOLDERS, _COUNT, _CHECK, _NAME = range(4)


def to_limbs(value: int, count: int) -> list[int]:
    return [value >> LIMB_BITS * index & (1 << LIMB_BITS) - 1 for index in range(count)]


def from_limbs(limbs: Iterable[int]) -> int:
    return sum(int(limb) << LIMB_BITS * index for index, limb in enumerate(limbs))


class Tally:
    """For `room` names in all, of up to `name_bytes` each. `salt` is new for each sum, so that bad luck passes."""

    def __init__(self, room: int, name_bytes: int, salt: bytes) -> None:
        self._width, self._limbs, self._salt = _LEAST_WIDTH + room // 3, 1 + 8 * name_bytes // LIMB_BITS, salt
        self._shape = _COPIES * self._width, _NAME + self._limbs
        self.lanes = self._shape[0] * self._shape[1]

    def written(self, counts: Mapping[bytes, int]) -> Array:
        cells = np.zeros(self._shape, np.uint64)
        for name, count in counts.items():
            places, check = self._hashed(name)
            cells[places] += np.array(
                [1, count, check, *to_limbs(int.from_bytes(b"\1" + name), self._limbs)], np.uint64
            )
        return cells.ravel()

    def read(self, total: Array) -> dict[bytes, int] | None:
        """From the sum of what was written. None if that is too full, or someone added anything else."""
        cells, counts = total.reshape(self._shape).copy(), dict[bytes, int]()
        waiting = np.flatnonzero(cells[:, _HOLDERS]).tolist()
        while waiting:
            cell = cells[waiting.pop()].copy()
            if (name := self._only_name(cell)) is not None and name not in counts:
                counts[name], places = int(cell[_COUNT]), self._hashed(name)[0]
                cells[places] -= cell
                waiting += places
        return None if cells.any() else counts

    def _only_name(self, cell: Array) -> bytes | None:
        if not (holders := int(cell[_HOLDERS])):
            return None
        number = from_limbs(cell[_NAME:]) // holders
        name = number.to_bytes(-(-number.bit_length() // 8))[1:]
        return name if holders * self._hashed(name)[1] == int(cell[_CHECK]) else None

    def _hashed(self, name: bytes) -> tuple[list[int], int]:
        """Its cells, and a number by which to tell it from a mixture."""
        digest = hashlib.sha512(self._salt + name).digest()
        check, *draws = (int.from_bytes(digest[8 * index : 8 * index + 6]) for index in range(1 + _COPIES))
        return [index * self._width + draw % self._width for index, draw in enumerate(draws)], check
