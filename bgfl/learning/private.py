"""DP-SGD (Abadi et al., 2016) through Opacus. Importing this takes seconds, so only private tasks do."""

import copy
import math
import os
import secrets
import warnings

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from opacus.validators import ModuleValidator
from torch import Tensor, nn

from bgfl.data.rows import Rows
from bgfl.learning.learner import Learner, seeded
from bgfl.learning.optimizers import make_step
from bgfl.learning.state import BATCH_NORMS
from bgfl.protocol.errors import InputError
from bgfl.protocol.privacy import Spending
from bgfl.protocol.tensors import Tensors

_GRADIENT_VALUES_AT_ONCE = 1 << 23

# PyTorch warns that the first layer's hook gets no gradient for the input, which Opacus does not need.
warnings.filterwarnings("ignore", "Full backward hook is firing")


class PrivateLearner:
    """Batches and noise come from the operating system's secure generator, and so never repeat."""

    def __init__(self, learner: Learner, weights: Tensors, clip: float) -> None:
        self._learner = learner
        self._module = _with_opacus_layers(learner.module(weights))
        self._parameters = [parameter for parameter in self._module.parameters() if parameter.requires_grad]
        self._names = [name for name, spec in learner.manifest.moving.items() if spec.role == "parameter"]
        self._rows_at_once = max(1, _GRADIENT_VALUES_AT_ONCE // sum(map(torch.numel, self._parameters)))
        self._sampled = GradSampleModule(self._module, loss_reduction="sum").train()
        self._clipper = DPOptimizer(
            torch.optim.SGD(self._parameters), noise_multiplier=0, max_grad_norm=clip, expected_batch_size=1
        )

    def train(self, weights: Tensors, rows: Rows, spending: Spending) -> Tensors:
        """Takes `spending.batches` steps. Buffers are returned as they came, since no noise covers them."""
        state = self._module.state_dict()
        for name, array in weights.items():
            state[name].copy_(torch.tensor(array))
        step = make_step(list(self._parameters), self._learner.blueprint.training)
        deviation, expected = spending.noise * self._clipper.max_grad_norm, spending.rate * len(rows)
        for _ in range(spending.batches):
            sums = self._clipped_sums(rows.take(np.flatnonzero(_secret_uniform(len(rows)) < spending.rate)))
            step([(_noised(total, deviation) / expected).to(total.dtype) for total in sums])
        return weights | {name: state[name].to("cpu", copy=True).numpy() for name in self._names}

    def _clipped_sums(self, batch: Rows) -> list[Tensor]:
        sums = [torch.zeros_like(parameter) for parameter in self._parameters]
        for start in range(0, len(batch), self._rows_at_once):
            x, y = (torch.from_numpy(array[start : start + self._rows_at_once]) for array in (batch.x, batch.y))
            self._clipper.zero_grad(set_to_none=True)
            with seeded(secrets.randbits(63)):
                torch.autograd.backward(self._learner.loss(self._sampled(x.to(sums[0].device)).cpu(), y).sum())
            for gradients in self._clipper.grad_samples:
                gradients.nan_to_num_(0, 0, 0)  # one overflow would spoil the sum, and give its example away
            self._clipper.clip_and_accumulate()
            for total, parameter in zip(sums, self._parameters, strict=True):
                total += parameter.summed_grad  # type: ignore[attr-defined]
        return sums


def try_privately(learner: Learner, weights: Tensors, rows: Rows) -> None:
    """Raises InputError for a model whose gradients Opacus cannot take one example at a time."""
    try:
        PrivateLearner(learner, weights, 1).train(weights, rows.take([0, -1]), Spending(noise=1, rate=1, batches=1))
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"privacy.epsilon cannot be used with this model: {error}") from None


def _with_opacus_layers(module: nn.Module) -> nn.Module:
    """A copy in which layers such as LSTM are replaced by Opacus's own, under the same tensor names."""
    for name, layer in module.named_modules():
        if isinstance(layer, BATCH_NORMS):
            raise ValueError(f"its BatchNorm '{name}' mixes the examples of a batch; use GroupNorm or LayerNorm")
    fixed: nn.Module = ModuleValidator.fix(copy.deepcopy(module))
    if strays := sorted(module.state_dict().keys() - fixed.state_dict().keys()):
        raise ValueError(f"Opacus cannot train its '{strays[0]}'")
    return fixed


def _noised(total: Tensor, deviation: float) -> Tensor:
    """In double precision, so that rounding the result hides the gaps between floats that noise can take."""
    noise = torch.special.ndtri(_secret_uniform(math.prod(total.shape))).reshape(total.shape)
    noised: Tensor = total.double() + deviation * noise.to(total.device)
    return noised


def _secret_uniform(count: int) -> Tensor:
    """Strictly between 0 and 1."""
    return torch.from_numpy(((np.frombuffer(os.urandom(8 * count), np.uint64) >> 12) + 0.5) * 2.0**-52)
