"""Losses, with one value for each row."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from bgfl.protocol.schema import Schema

Loss = Callable[[Tensor, Tensor], Tensor]


def default_loss(schema: Schema) -> Loss:
    if schema.kind == "regression":
        return lambda outputs, y: functional.mse_loss(outputs.reshape(-1), y, reduction="none")
    weights = torch.tensor(schema.class_weights) if schema.class_weights else None
    return lambda outputs, y: functional.cross_entropy(outputs, y, weights, reduction="none")
