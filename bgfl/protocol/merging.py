"""Merging, bit-exact on any machine.

A *change* holds, for a parameter, its difference from the base, and for a buffer, its new value. Buffers are mixed
convexly, so that a variance stays positive. Every operation is one elementwise IEEE multiply or add in a fixed
order: no BLAS, no fused multiply-add, no reduction.
"""

from collections.abc import Callable, Mapping

import numpy as np

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.layout import blank
from bgfl.protocol.tensors import Array, Manifest, Tensors

ONE = 1_000_000
"""The fixed-point unit of credits and mixing weights, here and in the contracts."""
Load = Callable[[int], Tensors]


def change_between(manifest: Manifest, base: Tensors, trained: Tensors) -> Tensors:
    change = blank(manifest)
    for name, spec in manifest.moving.items():
        if spec.role == "parameter":
            np.subtract(trained[name], base[name], out=change[name])
        else:
            np.copyto(change[name], trained[name])
    return change


def no_change(manifest: Manifest, base: Tensors) -> Tensors:
    return change_between(manifest, base, base)


def average(manifest: Manifest, weights: Mapping[int, int], load: Load) -> Tensors:
    """The weighted mean of the changes of some seats (Eq. 7, normalised), holding one of them at a time."""
    total = sum(weights.values())
    if total <= 0:
        raise ProtocolError("cannot average updates whose total weight is zero")
    first, *others = sorted(seat for seat, weight in weights.items() if weight)
    mean, terms = blank(manifest), blank(manifest)
    sums = {name: _scaled(tensor, weights[first] / total, mean[name]) for name, tensor in load(first).items()}
    for seat in others:
        for name, tensor in load(seat).items():
            np.add(sums[name], _scaled(tensor, weights[seat] / total, terms[name]), out=sums[name])
    for name, target in mean.items():
        _round_into(target, sums[name])
    return mean


class Changes:
    """One step's changes, by seat. It keeps its last average, since screening mostly ends on the one that is used."""

    def __init__(self, manifest: Manifest, load: Load) -> None:
        self.manifest, self.load = manifest, load
        self._last: tuple[Mapping[int, int], Tensors] | None = None

    def average(self, weights: Mapping[int, int]) -> Tensors:
        if self._last is None or self._last[0] != weights:
            self._last = None  # its memory can serve the next
            self._last = weights, average(self.manifest, weights, self.load)
        return self._last[1]


def apply_change(manifest: Manifest, model: Tensors, change: Tensors, alpha: int = ONE) -> Tensors:
    """`model + α·change` for parameters, and `(1 − α)·model + α·change` for buffers."""
    merged = blank(manifest)
    for name, spec in manifest.moving.items():
        kept, target = model[name], merged[name]
        if spec.role != "parameter":
            kept = _scaled(kept, (ONE - alpha) / ONE)
        if alpha == ONE and change[name].dtype == target.dtype == np.float32:  # the same bits, in one pass
            np.add(kept, change[name], out=target)
        else:
            term = _scaled(change[name], alpha / ONE, target)
            _round_into(target, np.add(kept, term, out=term))
    return merged


def _scaled(tensor: Array, factor: float, room: Array | None = None) -> Array:
    """In the type that sums are worked in. It is written to `room`, if that has this type."""
    working = np.float32 if tensor.dtype in (np.float16, np.float32) else np.float64
    out = room if room is not None and room.dtype == working else None
    return np.asarray(np.multiply(tensor, working(factor), out=out, dtype=working))


def _round_into(target: Array, worked: Array) -> None:
    if worked is not target:
        np.copyto(target, worked if target.dtype.kind == "f" else np.rint(worked), casting="unsafe")
