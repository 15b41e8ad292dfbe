"""Merging, bit-exact on any machine.

A *change* holds, for a parameter, its difference from the base, and for a buffer, its new value. Buffers are mixed
convexly, so that a variance stays positive. Every operation is one elementwise IEEE multiply or add in a fixed
order: no BLAS, no fused multiply-add, no reduction.
"""

from collections.abc import Callable, Mapping

import numpy as np

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.tensors import Array, Manifest, Tensors

ONE = 1_000_000
"""The fixed-point unit of credits and mixing weights, here and in the contracts."""


def change_between(manifest: Manifest, base: Tensors, trained: Tensors) -> Tensors:
    return {
        name: np.asarray(trained[name] - base[name]) if spec.role == "parameter" else trained[name]
        for name, spec in manifest.moving.items()
    }


def no_change(manifest: Manifest, base: Tensors) -> Tensors:
    return change_between(manifest, base, base)


def average(manifest: Manifest, weights: Mapping[int, int], load: Callable[[int], Tensors]) -> Tensors:
    """The weighted mean of the changes of some seats (Eq. 7, normalised), holding one of them at a time."""
    total = sum(weights.values())
    if total <= 0:
        raise ProtocolError("cannot average updates whose total weight is zero")
    sums: Tensors = {}
    terms: Tensors = {}
    for seat in sorted(seat for seat, weight in weights.items() if weight):
        for name, tensor in load(seat).items():
            if name in sums:
                terms[name] = _scaled(tensor, weights[seat] / total, terms.get(name))
                np.add(sums[name], terms[name], out=sums[name])
            else:
                sums[name] = _scaled(tensor, weights[seat] / total)
    return {name: _cast(sums[name], spec.dtype) for name, spec in manifest.moving.items()}


def apply_change(manifest: Manifest, model: Tensors, change: Tensors, alpha: int = ONE) -> Tensors:
    """`model + α·change` for parameters, and `(1 − α)·model + α·change` for buffers."""
    merged = {}
    for name, spec in manifest.moving.items():
        kept = model[name] if spec.role == "parameter" else _scaled(model[name], (ONE - alpha) / ONE)
        term = _scaled(change[name], alpha / ONE)
        merged[name] = _cast(np.add(kept, term, out=term), spec.dtype)
    return merged


def _scaled(tensor: Array, factor: float, out: Array | None = None) -> Array:
    working = np.float32 if tensor.dtype in (np.float16, np.float32) else np.float64
    return np.asarray(np.multiply(tensor, working(factor), out=out, dtype=working))


def _cast(tensor: Array, dtype: str) -> Array:
    return np.asarray(tensor if dtype.startswith("float") else np.rint(tensor), dtype=dtype)
