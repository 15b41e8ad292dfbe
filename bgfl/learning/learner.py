"""A task's model: training it and scoring it, from weights that are passed in."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bgfl.data.model_file import blamed, run_model_file
from bgfl.data.rows import Rows
from bgfl.learning.autograd import Autograd
from bgfl.learning.losses import own_loss, scoring_loss, training_loss
from bgfl.learning.models import build_network, own_network
from bgfl.learning.optimizers import make_step
from bgfl.learning.scores import scores
from bgfl.learning.state import ModuleState
from bgfl.learning.unrolled import Unrolled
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
        self.blueprint, self._seed, self._code = blueprint, seed, code
        self._schema = blueprint.data_schema
        self._module, functions = self._build()
        self.is_own = "build_model" in functions
        own = own_loss(functions["loss"], self._schema) if "loss" in functions else None
        self.loss, self._scoring_loss = own or training_loss(self._schema), own or scoring_loss(self._schema)
        unrolled = not self.is_own and not own and Unrolled.suits(self._module)
        self._state = ModuleState(self._module if unrolled else self._module.to(_device()))
        self._state.load(frozen or {})
        self.manifest = self._state.manifest
        self._passes = (
            Unrolled(self._module, self._schema)
            if unrolled
            else Autograd(self._module, self._state, self._schema, self.loss)
        )

    def initial(self) -> tuple[Tensors, Tensors]:
        """The moving and the frozen tensors that the seed gives."""
        state = ModuleState(self._build()[0])
        return state.copy(state.moving), state.copy(state.frozen)

    def train(self, weights: Tensors, rows: Rows, seed: int) -> Tensors:
        """The weights after one step's epochs. The same arguments give the same result on the same CPU."""
        return {name: view.copy() for name, view in self.train_in_place(weights, rows, seed).items()}

    def train_in_place(self, weights: Tensors, rows: Rows, seed: int) -> Tensors:
        """The same with no copy, until the next call of any method."""
        self._passes.load(weights)
        step = make_step(self._passes.parameters, self.blueprint.training)
        with self._running("training"):
            for number, (x, y) in enumerate(self.batches(rows, seed)):
                step(self._own_gradients(x, y, seed + number) if self.is_own else self._passes.gradients(x, y))
        return self._passes.weights()

    def outputs(self, weights: Tensors, x: Array) -> Array:
        """One logit for each class, or the standardised quantity, in a row for each example."""
        return self._forward(weights, x).numpy()

    def evaluate(self, weights: Tensors, rows: Rows) -> tuple[Array, Array]:
        """The outputs and each row's loss, from one pass."""
        outputs = self._forward(weights, rows.x)
        return outputs.numpy(), self._losses(outputs, rows.y)

    def metrics(self, weights: Tensors, rows: Rows) -> dict[str, float]:
        outputs = self._forward(weights, rows.x)
        loss = float(self._losses(outputs, rows.y).mean(dtype=np.float64))
        return scores(self._schema, outputs.numpy(), rows.y) | {"loss": loss}

    def module(self, weights: Tensors) -> torch.nn.Module:
        """The network with these weights, in evaluation mode, until the next call of any method."""
        self._state.load(weights)
        return self._module.eval()

    def _build(self) -> tuple[torch.nn.Module, dict[str, Callable[..., Any]]]:
        with seeded(self._seed):
            functions = run_model_file(self._code)
            if "build_model" in functions:
                return own_network(functions["build_model"], self._schema).eval(), functions
            return build_network(self.blueprint).eval(), functions

    def _running(self, action: str) -> AbstractContextManager[None]:
        if self._code is None:
            return nullcontext()
        return blamed(f"{action} on float32 examples of shape {self._schema.input_shape}")

    def _own_gradients(self, x: Tensor, y: Tensor, seed: int) -> list[Tensor]:
        with seeded(seed):
            return self._passes.gradients(x, y)

    def _losses(self, outputs: Tensor, y: Array) -> Array:
        with self._running("scoring"):
            return self._scoring_loss(outputs, _tensor(y)).detach().numpy()

    def batches(self, rows: Rows, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        settings, random = self.blueprint.training, np.random.default_rng(seed)
        size = settings.batch_size
        block = size * max(1, _VALUES_AT_ONCE // (size * prod(self._schema.input_shape)))
        for _ in range(settings.epochs_for(len(rows))):
            order = random.permutation(len(rows))
            if self.is_own and len(order) > size > 1 and len(order) % size == 1:
                order = order[:-1]  # a last batch of one row would tell BatchNorm that nothing varies
            for start in range(0, len(order), block):
                picked = order[start : start + block]
                x, y = _tensor(rows.x[picked]), _tensor(rows.y[picked])
                for inputs, targets in zip(torch.split(x, size), torch.split(y, size), strict=True):
                    # BatchNorm refuses a single row, and the same row twice has the same mean loss.
                    is_alone = self.is_own and len(targets) == 1
                    yield (inputs[[0, 0]], targets[[0, 0]]) if is_alone else (inputs, targets)

    def _forward(self, weights: Tensors, x: Array) -> Tensor:
        self._passes.load(weights)
        with self._running("running the model"):
            parts = [self._passes.outputs(part) for part in torch.split(_tensor(x), self._passes.rows_at_once)]
        return parts[0] if len(parts) == 1 else torch.cat(parts)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Initialisers and dropout draw from PyTorch's one global generator, so threads take turns with it."""
    with _GLOBAL_RANDOM, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)
        yield


def _device() -> str:
    if not torch.cuda.is_available():
        return "cpu"
    # TF32 keeps three digits, and voters must reach a leader's losses to four.
    torch.backends.cudnn.allow_tf32 = False
    return "cuda"


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array if array.flags.writeable else array.copy())
