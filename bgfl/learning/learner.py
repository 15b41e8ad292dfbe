"""A task's model: training it and scoring it, from weights that are passed in."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

import numpy as np
import torch
from torch import Tensor

from bgfl.learning.autograd import Autograd
from bgfl.learning.losses import default_loss
from bgfl.learning.models import build_network
from bgfl.learning.optimizers import make_step
from bgfl.learning.rows import Rows
from bgfl.learning.scores import scores
from bgfl.learning.state import State
from bgfl.learning.unrolled import Unrolled
from bgfl.protocol.errors import InputError
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.tensors import Array, Tensors

__all__ = ["Blueprint", "Learner"]

_GLOBAL_RANDOM = threading.RLock()
_VALUES_AT_ONCE = 1 << 20


class Learner:
    """Keeps nothing between calls. One thread at a time may use it; separate learners are independent."""

    def __init__(
        self, blueprint: Blueprint, *, seed: int = 0, frozen: Tensors | None = None, code: bytes | None = None
    ) -> None:
        if code is not None:
            raise InputError("only the built-in models can be used")
        self.blueprint, self._seed = blueprint, seed
        self._schema = blueprint.data_schema
        self._module = self._build()
        self._state = State(self._module)
        self._state.load(frozen or {})
        self.manifest = self._state.manifest
        self._loss = default_loss(self._schema)
        self._passes = (
            Unrolled(self._module, self._schema)
            if Unrolled.suits(self._module)
            else Autograd(self._module, self._state, self._schema, self._loss)
        )

    def initial(self) -> tuple[Tensors, Tensors]:
        """The moving and the frozen tensors that the seed gives."""
        state = State(self._build())
        return state.copy(state.moving), state.copy(state.frozen)

    def train(self, weights: Tensors, rows: Rows, seed: int) -> Tensors:
        """The weights after one step's epochs. The same arguments give the same result on the same machine."""
        self._passes.load(weights)
        step = make_step(self._passes.parameters, self.blueprint.training)
        for x, y in self._batches(rows, seed):
            step(self._passes.gradients(x, y))
        return self._passes.weights()

    def outputs(self, weights: Tensors, x: Array) -> Array:
        """One logit for each class, or the standardised quantity, in a row for each example."""
        return self._forward(weights, x).numpy()

    def row_losses(self, weights: Tensors, rows: Rows) -> Array:
        """Each row's loss; their mean is the task's loss."""
        return self._loss(self._forward(weights, rows.x), _tensor(rows.y)).numpy()

    def evaluate(self, weights: Tensors, rows: Rows) -> tuple[Array, Array]:
        """The outputs and each row's loss, from one pass."""
        outputs = self._forward(weights, rows.x)
        return outputs.numpy(), self._loss(outputs, _tensor(rows.y)).numpy()

    def metrics(self, weights: Tensors, rows: Rows) -> dict[str, float]:
        outputs = self._forward(weights, rows.x)
        loss = float(self._loss(outputs, _tensor(rows.y)).double().mean())
        return scores(self._schema, outputs.numpy(), rows.y) | {"loss": loss}

    def module(self, weights: Tensors) -> torch.nn.Module:
        """The network with these weights, in evaluation mode, until the next call of any method."""
        self._state.load(weights)
        return self._module.eval()

    def _build(self) -> torch.nn.Module:
        with _seeded(self._seed):
            return build_network(self.blueprint).eval()

    def _batches(self, rows: Rows, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        settings, random = self.blueprint.training, np.random.default_rng(seed)
        size = settings.batch_size
        block = size * max(1, _VALUES_AT_ONCE // (size * prod(self._schema.input_shape)))
        for _ in range(settings.epochs):
            order = random.permutation(len(rows))
            for start in range(0, len(rows), block):
                picked = order[start : start + block]
                x, y = _tensor(rows.x[picked]), _tensor(rows.y[picked])
                yield from zip(torch.split(x, size), torch.split(y, size), strict=True)

    def _forward(self, weights: Tensors, x: Array) -> Tensor:
        self._passes.load(weights)
        parts = [self._passes.outputs(part) for part in torch.split(_tensor(x), self._passes.rows_at_once)]
        return parts[0] if len(parts) == 1 else torch.cat(parts)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Initialisers and dropout draw from PyTorch's one global generator, so threads take turns with it."""
    with _GLOBAL_RANDOM, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)
        yield


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array if array.flags.writeable else array.copy())
