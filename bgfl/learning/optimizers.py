"""Optimiser steps that call PyTorch's fused kernels directly.

`torch.optim` gives the same numbers, but its first use imports the compiler, which takes a second in each process,
and its bookkeeping costs more than a small network's arithmetic.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from bgfl.protocol.learning_settings import TrainingSettings

Step = Callable[[list[Tensor]], None]


def make_step(parameters: list[Tensor], settings: TrainingSettings) -> Step:
    """A fresh optimiser, as a function that moves the parameters along their gradients."""
    values = [parameter.detach() for parameter in parameters]
    step = (_adam if settings.optimizer == "adam" else _sgd)(values, settings.learning_rate)
    if not settings.proximal:
        return step
    start = [value.clone() for value in values]
    return lambda gradients: step(
        list(torch._foreach_add(gradients, torch._foreach_sub(values, start), alpha=settings.proximal))
    )


def _sgd(values: list[Tensor], rate: float) -> Step:
    return lambda gradients: torch._foreach_add_(values, gradients, alpha=-rate)


def _adam(values: list[Tensor], rate: float) -> Step:
    means, squares = ([torch.zeros_like(value) for value in values] for _ in range(2))
    count = torch.zeros((), device=values[0].device)
    counts = [count] * len(values)

    def step(gradients: list[Tensor]) -> None:
        count.add_(1)
        # The kernel walks raw memory, so a gradient must be laid out like its parameter.
        laid_out = [gradient.contiguous() for gradient in gradients]
        torch._fused_adam_(
            values, laid_out, means, squares, [], counts,
            lr=rate, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip

    return step
