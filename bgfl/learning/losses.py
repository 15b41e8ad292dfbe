"""Losses, with one value for each row."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bgfl.data.model_file import ModelError
from bgfl.protocol.schema import Schema

Loss = Callable[[Tensor, Tensor], Tensor]


def scoring_loss(schema: Schema) -> Loss:
    """Where the classes are balanced, each counts equally."""
    if schema.targets:
        each = functional.mse_loss if schema.kind == "regression" else functional.binary_cross_entropy_with_logits
        return lambda outputs, y: each(outputs, y, reduction="none").mean(dim=1)
    if schema.kind == "regression":
        return lambda outputs, y: functional.mse_loss(outputs.reshape(-1), y, reduction="none")
    weights = torch.tensor(schema.class_weights) if schema.class_weights else None
    return lambda outputs, y: functional.cross_entropy(outputs, y, weights, reduction="none")


def training_loss(schema: Schema) -> Loss:
    """Balances classes by shifting the logits (Menon et al., 2021, logit adjustment).

    The best model is that of the scoring loss, but one rare row no longer swamps the gradient of its batch.
    """
    if not schema.class_weights:
        return scoring_loss(schema)
    shift = torch.tensor(schema.class_weights).log()
    return lambda outputs, y: functional.cross_entropy(outputs - shift.to(y.device), y, reduction="none")


def own_loss(function: Callable[..., Any], schema: Schema) -> Loss:
    """A loss that is already a mean counts for each of its rows."""

    def loss(outputs: Tensor, y: Tensor) -> Tensor:
        # Outputs of shape (n, 1) against targets of shape (n,) would broadcast, and give a wrong loss quietly.
        losses = function(outputs.reshape(-1) if schema.outputs == 1 else outputs, y.clone())
        if isinstance(losses, Tensor) and schema.targets and losses.shape == y.shape:
            losses = losses.mean(dim=1)
        if not isinstance(losses, Tensor) or losses.numel() not in (1, len(y)):
            raise ModelError("loss(outputs, targets) must return a tensor with one value for each row, or their mean")
        return losses.reshape(-1).expand(len(y)).float()

    return loss
