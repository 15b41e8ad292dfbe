"""Optimiser steps, in PyTorch's functional form.

The classes of `torch.optim` give the same numbers, but their first use imports the compiler, which takes a second in
each process, and they want the gradients on the parameters, where the unrolled networks and DP-SGD do not put them.
"""

from collections.abc import Callable
from itertools import count

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm
from torch.optim import functional

from bgfl.protocol.learning_settings import TrainingSettings

Step = Callable[[list[Tensor]], None]
_Move = Callable[[list[Tensor], float], None]


def make_step(parameters: list[Tensor], settings: TrainingSettings) -> Step:
    """A fresh optimiser, as a function that moves the parameters along their gradients."""
    values = [parameter.detach() for parameter in parameters]
    move = (_sgd if settings.optimizer == "sgd" else _adam)(values, settings)
    start = [value.clone() for value in values] if settings.proximal else []
    numbers = count(1)

    def step(gradients: list[Tensor]) -> None:
        if start:
            pulled = zip(gradients, values, start, strict=True)
            gradients = [gradient.add(now - then, alpha=settings.proximal) for gradient, now, then in pulled]
        if settings.max_norm and (norm := float(get_total_norm(gradients))) > settings.max_norm:
            gradients = [gradient * (settings.max_norm / norm) for gradient in gradients]
        move(gradients, settings.learning_rate * min(1, next(numbers) / (settings.warm_up or 1)))

    return step


def _sgd(values: list[Tensor], settings: TrainingSettings) -> _Move:
    velocities: list[Tensor | None] = [None] * len(values)

    def move(gradients: list[Tensor], rate: float) -> None:
        functional.sgd(
            values, gradients, velocities, foreach=True, lr=rate,
            weight_decay=settings.weight_decay, momentum=settings.momentum, dampening=0, nesterov=False, maximize=False,
        )  # fmt: skip

    return move


def _adam(values: list[Tensor], settings: TrainingSettings) -> _Move:
    means, squares = ([torch.zeros_like(value) for value in values] for _ in range(2))
    counts = [torch.zeros((), device=value.device) for value in values]

    def move(gradients: list[Tensor], rate: float) -> None:
        # The fused kernel walks raw memory, so a gradient must be laid out like its parameter.
        laid_out = [gradient.contiguous() for gradient in gradients]
        functional.adam(
            values, laid_out, means, squares, [], counts, fused=True,
            lr=rate, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False,
            weight_decay=settings.weight_decay, decoupled_weight_decay=settings.optimizer == "adamw",
        )  # fmt: skip

    return move
