"""Optimiser steps that call PyTorch's fused kernels directly.

`torch.optim` gives the same numbers, but its first use imports the compiler, which takes a second in each process,
and its bookkeeping costs more than a small network's arithmetic.
"""

from collections.abc import Callable
from itertools import count

import torch
from torch import Tensor

from bgfl.protocol.learning_settings import TrainingSettings

Step = Callable[[list[Tensor]], None]
_Move = Callable[[list[Tensor], float], None]


def make_step(parameters: list[Tensor], settings: TrainingSettings) -> Step:
    """A fresh optimiser, as a function that moves the parameters along their gradients."""
    values = [parameter.detach() for parameter in parameters]
    move = (_adam if settings.optimizer == "adam" else _sgd)(values, settings.weight_decay)
    start = [value.clone() for value in values] if settings.proximal else []
    numbers = count(1)

    def step(gradients: list[Tensor]) -> None:
        if start:
            gradients = list(torch._foreach_add(gradients, torch._foreach_sub(values, start), alpha=settings.proximal))
        move(gradients, settings.learning_rate * min(1, next(numbers) / (settings.warm_up or 1)))

    return step


def _sgd(values: list[Tensor], decay: float) -> _Move:
    def move(gradients: list[Tensor], rate: float) -> None:
        if decay:
            torch._foreach_mul_(values, 1 - rate * decay)
        torch._foreach_add_(values, gradients, alpha=-rate)

    return move


def _adam(values: list[Tensor], decay: float) -> _Move:
    means, squares = ([torch.zeros_like(value) for value in values] for _ in range(2))
    moves = torch.zeros((), device=values[0].device)
    counts = [moves] * len(values)

    def move(gradients: list[Tensor], rate: float) -> None:
        moves.add_(1)
        # The kernel walks raw memory, so a gradient must be laid out like its parameter.
        laid_out = [gradient.contiguous() for gradient in gradients]
        torch._fused_adam_(
            values, laid_out, means, squares, [], counts,
            lr=rate, beta1=0.9, beta2=0.999, weight_decay=decay, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip

    return move
