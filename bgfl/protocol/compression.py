"""Which values of a change are worth sending."""

import math

import numpy as np

from bgfl.protocol.appfl_settings import KEEP
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Manifest, Tensors

_LEAST_KEPT = 1000
"""Fewer values than this would be smaller than the signed headers that go with them."""


def kept_share(settings: TaskSettings, manifest: Manifest) -> float:
    size = sum(math.prod(manifest.tensors[name].shape) for name in parameters(manifest))
    usual = max(KEEP, _LEAST_KEPT / max(size, _LEAST_KEPT)) if settings.thins else 1.0
    return settings.compression_keep or usual


def parameters(manifest: Manifest) -> list[str]:
    return [name for name, spec in manifest.tensors.items() if spec.role == "parameter"]


def largest(tensors: Tensors, keep: float) -> Tensors:
    """Top-k over all the tensors together: every other value becomes zero. Of equal values, all are kept."""
    if keep >= 1:
        return tensors
    sizes = np.concatenate([tensor.ravel() for tensor in tensors.values()])
    dropped = len(sizes) - math.ceil(keep * len(sizes))
    np.abs(sizes, out=sizes).partition(dropped)
    least = sizes[dropped]
    return {name: np.asarray(tensor * ((tensor >= least) | (tensor <= -least))) for name, tensor in tensors.items()}


def norm(tensors: Tensors) -> float:
    flat = (tensor.ravel() for tensor in tensors.values())
    return math.sqrt(sum(np.einsum("i,i", values, values, dtype=np.float64) for values in flat))
