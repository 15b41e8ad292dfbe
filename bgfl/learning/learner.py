"""A task's model: training it and scoring it, from weights that are passed in."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bgfl.learning.models import build_network
from bgfl.learning.optimizers import make_step
from bgfl.learning.rows import Rows
from bgfl.learning.scores import scores
from bgfl.learning.state import State
from bgfl.protocol.errors import InputError
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.tensors import Array, Tensors

__all__ = ["Blueprint", "Learner"]

_GLOBAL_RANDOM = threading.RLock()
_VALUES_AT_ONCE = 1 << 20
_ROWS_AT_ONCE = 4096


class Learner:
    """Keeps nothing between calls. One thread at a time may use it; separate learners are independent."""

    def __init__(
        self, blueprint: Blueprint, *, seed: int = 0, frozen: Tensors | None = None, code: bytes | None = None
    ) -> None:
        if code is not None:
            raise InputError("only the built-in models can be used")
        self.blueprint, self._seed = blueprint, seed
        self._schema = blueprint.data_schema
        self.module = self._build()
        self._state = State(self.module)
        self._state.load(frozen or {})
        self.manifest = self._state.manifest
        self._class_weights = torch.tensor(self._schema.class_weights) if self._schema.class_weights else None
        self._chunk = max(1, min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // prod(self._schema.input_shape)))

    def initial(self) -> tuple[Tensors, Tensors]:
        """The moving and the frozen tensors that the seed gives."""
        state = State(self._build())
        return state.copy(state.moving), state.copy(state.frozen)

    def train(self, weights: Tensors, rows: Rows, seed: int) -> Tensors:
        """The weights after one step's epochs. The same arguments give the same result on the same machine."""
        self._state.load(weights)
        parameters = self._state.parameters
        step = make_step(parameters, self.blueprint.training)
        self.module.train()
        try:
            for x, y in self._batches(rows, seed):
                step(list(torch.autograd.grad(self._mean_loss(self.module(x), y), parameters)))
        finally:
            self.module.eval()
        return self._state.copy(self._state.moving)

    def outputs(self, weights: Tensors, x: Array) -> Array:
        """One logit for each class, or the standardised quantity, in a row for each example."""
        return self._forward(weights, x).numpy()

    def row_losses(self, weights: Tensors, rows: Rows) -> Array:
        """Each row's loss; their mean is the task's loss."""
        return self._losses(self._forward(weights, rows.x), _tensor(rows.y)).numpy()

    def metrics(self, weights: Tensors, rows: Rows) -> dict[str, float]:
        outputs = self._forward(weights, rows.x)
        loss = float(self._losses(outputs, _tensor(rows.y)).double().mean())
        return scores(self._schema, outputs.numpy(), rows.y) | {"loss": loss}

    def _build(self) -> torch.nn.Module:
        with _seeded(self._seed):
            return build_network(self.blueprint).eval()

    def _batches(self, rows: Rows, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        settings, random = self.blueprint.training, np.random.default_rng(seed)
        size = settings.batch_size
        block = size * max(1, self._chunk // size)
        for _ in range(settings.epochs):
            order = random.permutation(len(rows))
            for start in range(0, len(rows), block):
                picked = order[start : start + block]
                x, y = _tensor(rows.x[picked]), _tensor(rows.y[picked])
                yield from zip(torch.split(x, size), torch.split(y, size), strict=True)

    def _forward(self, weights: Tensors, x: Array) -> Tensor:
        self._state.load(weights)
        with torch.inference_mode():
            starts = range(0, max(len(x), 1), self._chunk)
            parts: list[Tensor] = [self.module(_tensor(x[start : start + self._chunk])) for start in starts]
            return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        if self._schema.kind == "regression":
            return functional.mse_loss(outputs.reshape(-1), y, reduction="none")
        return functional.cross_entropy(outputs, y, self._class_weights, reduction="none")

    def _mean_loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        if self._schema.kind == "classification" and self._class_weights is None:
            return functional.cross_entropy(outputs, y)
        return self._losses(outputs, y).mean()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Initialisers and dropout draw from PyTorch's one global generator, so threads take turns with it."""
    with _GLOBAL_RANDOM, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)
        yield


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array if array.flags.writeable else array.copy())
