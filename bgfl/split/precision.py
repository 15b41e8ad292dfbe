"""Activations and gradients in 32, 16 or 8 bits."""

import numpy as np
import torch
from torch import Tensor

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.split_settings import Bits
from bgfl.protocol.tensors import Tensors

_LEVELS = 127


def narrow(tensor: Tensor, bits: Bits) -> Tensors:
    """Each row is scaled by its largest magnitude, so small gradients do not vanish and zero stays zero."""
    values = tensor.detach().numpy()
    if bits == 32:
        return {"values": values}
    largest = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True)
    scale = np.maximum(largest / _LEVELS, np.finfo(np.float32).tiny)
    with np.errstate(invalid="ignore"):  # a value that is not finite travels on in its row's scale
        scaled = values / scale
        # PyTorch converts to half precision many times faster than NumPy.
        narrowed = torch.from_numpy(scaled).half().numpy() if bits == 16 else np.rint(scaled).astype(np.int8)
    return {"values": narrowed, "scale": scale}


def widen(tensors: Tensors) -> Tensor:
    if tensors.keys() not in ({"values"}, {"values", "scale"}):
        raise ProtocolError("activations need the tensor 'values', and may have 'scale'")
    values = torch.from_numpy(tensors["values"]).float()
    return values.mul_(torch.from_numpy(tensors["scale"])) if "scale" in tensors else values
