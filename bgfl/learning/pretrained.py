"""Starting a task from weights that exist already."""

from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch

from bgfl.data.raw import listed
from bgfl.protocol.errors import InputError
from bgfl.protocol.tensors import Tensors


def read_weights(path: Path) -> Tensors:
    try:
        tensors = safetensors.torch.load(path.read_bytes())
    except OSError as error:
        raise InputError(f"model.start_from: cannot read {path}: {error.strerror}") from None
    except safetensors.SafetensorError as error:
        raise InputError(f"model.start_from: {path} is not a safetensors file: {error}") from None
    return {name: (part.float() if part.dtype == torch.bfloat16 else part).numpy() for name, part in tensors.items()}


def overlay(fresh: Tensors, stored: Tensors, origin: Path) -> tuple[Tensors, str]:
    """`fresh` with each tensor replaced that `stored` has in the same name and shape, and a line that says which."""
    taken = {
        name: stored[name].astype(tensor.dtype)
        for name, tensor in fresh.items()
        if name in stored and stored[name].shape == tensor.shape
    }
    if not any(tensor.ndim > 1 for tensor in taken.values()):
        raise InputError(
            f"model.start_from: no weights in {origin} have the name and shape of the model's. "
            f"The model has {listed(_described(fresh), 3)}; the file has {listed(_described(stored), 3)}."
        )
    if broken := [name for name, tensor in taken.items() if not np.isfinite(tensor).all()]:
        raise InputError(f"model.start_from: {listed(broken, 3)} in {origin} has values that are not finite")
    note = f"Starting from {len(taken)} of {len(fresh)} tensors in {origin}."
    if new := [name for name in fresh if name not in taken]:
        note += f" It has none of the same name and shape for {listed(new, 6)}, which start afresh."
    return fresh | taken, note


def _described(tensors: Tensors) -> list[str]:
    return [f"{name} {tensor.shape}" for name, tensor in tensors.items() if tensor.ndim > 1]
