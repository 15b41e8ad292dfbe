"""DP-SGD (Abadi et al., 2016). Importing this takes seconds, so only private tasks do.

Each example goes through the model alone, so no layer can let one example sway another's gradient.
"""

import math
import os
import secrets
import warnings

import numpy as np
import opacus.accountants  # noqa: F401 - a run's nodes share this import, and each of them needs it
import torch
from torch import Tensor, nn

from bgfl.data.model_file import TrainingCodeError, blamed
from bgfl.data.rows import Rows
from bgfl.learning.autograd import usual_outputs
from bgfl.learning.learner import Learner
from bgfl.learning.optimizers import make_step
from bgfl.learning.state import BATCH_NORMS, frozen_norms
from bgfl.learning.torch_model import seeded
from bgfl.protocol.errors import InputError
from bgfl.protocol.privacy import Spending
from bgfl.protocol.tensors import Tensors

_GRADIENT_VALUES_AT_ONCE = 1 << 23


class PrivateLearner:
    """Batches and noise come from the operating system's secure generator, and so never repeat."""

    def __init__(self, learner: Learner, weights: Tensors, clip: float) -> None:
        self._blueprint, self._network, self._clip = learner.blueprint, learner.network, clip
        self._module = self._network.module(weights)
        _check_layers(self._module)
        self._parameters = {name: each.detach() for name, each in self._module.named_parameters() if each.requires_grad}
        self._names = [name for name, spec in learner.manifest.moving.items() if spec.role == "parameter"]
        self._rows_at_once = max(1, _GRADIENT_VALUES_AT_ONCE // sum(map(torch.numel, self._parameters.values())))
        self._can_vectorise = True

    def train(self, weights: Tensors, rows: Rows, spending: Spending, round: int = 1) -> Tensors:
        """Takes `spending.batches` steps. Buffers are returned as they came, since no noise covers them."""
        self._network.module(weights).train()
        for norm in frozen_norms(self._module):
            norm.eval()
        step = make_step(list(self._parameters.values()), self._blueprint.training_in(round))
        deviation, expected = spending.noise * self._clip, spending.rate * rows.claimed
        with blamed("training with differential privacy", TrainingCodeError):
            for _ in range(spending.batches):
                sums = self._clipped_sums(rows, np.flatnonzero(_secret_uniform(len(rows)) < spending.rate))
                step([(noised(total, deviation) / expected).to(total.dtype) for total in sums])
        return weights | self._network.state.copy(self._names)

    def _clipped_sums(self, rows: Rows, batch: np.ndarray) -> list[Tensor]:
        sums = [torch.zeros_like(parameter) for parameter in self._parameters.values()]
        for start in range(0, len(batch), self._rows_at_once):
            picked = batch[start : start + self._rows_at_once]
            x, y = (torch.from_numpy(array[picked]).to(sums[0].device) for array in (rows.x, rows.targets))
            with seeded(secrets.randbits(63)):
                # One overflow would spoil the sum, and give its example away.
                gradients = [each.nan_to_num(0, 0, 0).reshape(len(picked), -1) for each in self._gradients(x, y)]
            norms = torch.stack([each.norm(dim=1).float() for each in gradients]).norm(dim=0)
            shares = (self._clip / norms).clamp(max=1)
            for total, each in zip(sums, gradients, strict=True):
                total += (shares.to(each.dtype) @ each).view_as(total)
        return sums

    def _gradients(self, x: Tensor, y: Tensor) -> list[Tensor]:
        """For each parameter, every example's gradient. Layers such as LSTM take the examples one after another."""
        if self._can_vectorise:
            each = torch.func.vmap(torch.func.grad(self._loss), (None, 0, 0), randomness="different")
            try:
                with warnings.catch_warnings(action="ignore"):  # that some kernel is slower like this
                    return list(each(self._parameters, x, y).values())
            except RuntimeError:
                self._can_vectorise = False
        leaves = {name: value.detach().requires_grad_() for name, value in self._parameters.items()}
        apart = [
            torch.autograd.grad(self._loss(leaves, *example), list(leaves.values()), materialize_grads=True)
            for example in zip(x, y, strict=True)
        ]
        return [torch.stack([slope.to_dense() for slope in slopes]) for slopes in zip(*apart, strict=True)]

    def _loss(self, parameters: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
        """The buffers are copies, so that a layer can carry nothing from one example to the next."""
        tensors = parameters | {name: buffer.clone() for name, buffer in self._module.named_buffers()}

        def forward(inputs: Tensor) -> object:
            return torch.func.functional_call(self._module, tensors, (inputs,))

        outputs = usual_outputs(forward, x[None].clone(), self._blueprint.data_schema)
        return self._network.loss(outputs, y[None]).sum()


def try_privately(learner: Learner, weights: Tensors, rows: Rows) -> None:
    """Raises InputError for a model that cannot be trained one example at a time."""
    if learner.blueprint.data_schema.own.trains:
        raise InputError(
            "privacy.epsilon cannot account for the model file's own training, so no site would join. "
            "Remove its train or make_client to use the built-in loop"
        )
    PrivateLearner(learner, weights, 1).train(weights, rows.spread(2), Spending(noise=1, rate=1, batches=1))


def _check_layers(module: nn.Module) -> None:
    frozen = frozen_norms(module)
    for name, layer in module.named_modules():
        if isinstance(layer, BATCH_NORMS) and not (layer in frozen and layer.track_running_stats):
            problem = f"BatchNorm '{name}' mixes the examples of a batch; use GroupNorm or LayerNorm, or freeze it"
        elif layer not in frozen and getattr(layer, "track_running_stats", False):
            problem = f"{type(layer).__name__} '{name}' keeps statistics of the rows; set track_running_stats=False"
        elif isinstance(layer, nn.Embedding | nn.EmbeddingBag) and layer.max_norm is not None:
            problem = f"{type(layer).__name__} '{name}' changes the weights that it looks up; set max_norm=None"
        else:
            continue
        raise InputError(f"privacy.epsilon cannot be used with this model: its {problem}")


def noised(total: Tensor, deviation: float) -> Tensor:
    """In double precision, so that rounding the result hides the gaps between floats that noise can take."""
    noise = torch.special.ndtri(_secret_uniform(math.prod(total.shape))).reshape(total.shape)
    result: Tensor = total.double() + deviation * noise.to(total.device)
    return result


def _secret_uniform(count: int) -> Tensor:
    """Strictly between 0 and 1."""
    return torch.from_numpy(((np.frombuffer(os.urandom(8 * count), np.uint64) >> 12) + 0.5) * 2.0**-52)
