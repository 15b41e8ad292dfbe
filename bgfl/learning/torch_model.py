"""A PyTorch network with the built-in training loop."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from bgfl.data.model_file import Functions, ModelError, TrainingCodeError, blamed
from bgfl.data.rows import Rows, Stream
from bgfl.learning.autograd import Autograd
from bgfl.learning.losses import own_loss, scoring_loss, training_loss
from bgfl.learning.models import build_network, own_network
from bgfl.learning.optimizers import make_step
from bgfl.learning.state import ModuleState
from bgfl.learning.unrolled import Unrolled
from bgfl.protocol.learning_settings import TrainingSettings
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.tensors import Array, Tensors

_GLOBAL_RANDOM = threading.RLock()
_VALUES_AT_ONCE = 1 << 20


class TorchModel:
    """Works on the weights that were loaded last."""

    def __init__(self, blueprint: Blueprint, functions: Functions, seed: int, frozen: Tensors) -> None:
        self._blueprint, self._functions, self._seed = blueprint, functions, seed
        self._schema = schema = blueprint.data_schema
        self.is_own = "build_model" in functions
        self._module = self._build()
        own = own_loss(functions["loss"], schema) if "loss" in functions else None
        self.loss, self._scoring_loss = own or training_loss(schema), own or scoring_loss(schema)
        is_plain = not (self.is_own or own or schema.own.functions or schema.targets)
        unrolled = is_plain and Unrolled.suits(self._module)
        self.state = ModuleState(self._module if unrolled else self._module.to(best_device()))
        self.state.load(frozen)
        self.manifest = self.state.manifest
        self._passes = (
            Unrolled(self._module, schema) if unrolled else Autograd(self._module, self.state, schema, self.loss)
        )

    def initial(self) -> tuple[Tensors, Tensors]:
        state = ModuleState(self._build())
        return state.copy(state.moving), state.copy(state.frozen)

    def load(self, weights: Tensors) -> None:
        self._passes.load(weights)

    def weights(self) -> Tensors:
        return self._passes.weights()

    def module(self, weights: Tensors) -> nn.Module:
        """The network with these weights, in evaluation mode, until the next call of any method."""
        self.state.load(weights)
        return self._module.eval()

    def train(self, rows: Rows, seed: int, settings: TrainingSettings, nudges: Sequence[Tensor] = ()) -> None:
        """Each of `nudges` is added to its parameter after every batch."""
        step, values = make_step(self._passes.parameters, settings), [each.detach() for each in self._passes.parameters]
        with self._running("training", TrainingCodeError):
            for number, (x, y) in enumerate(self.batches(rows, seed, settings)):
                with seeded(seed + number) if self.is_own else nullcontext():
                    gradients = self._passes.gradients(x, y)
                step(gradients)
                for value, nudge in zip(values, nudges, strict=False):
                    value.add_(nudge)

    def nudges(self, whole: Tensors, batches: int) -> list[Tensor]:
        """Equal parts of `whole`, laid out like the parameters. It replaces the weights that were loaded."""
        self.load(whole)
        return [parameter.detach() / batches for parameter in self._passes.parameters]

    def outputs(self, x: Array | Stream) -> Array:
        size = self._passes.rows_at_once
        block, parts = self._rows_in_a_block(size), list[Tensor]()
        with self._running("running the model"):
            for start in range(0, len(x), block):
                parts += map(self._passes.outputs, torch.split(_tensor(x[start : start + block]), size))
        return (parts[0] if len(parts) == 1 else torch.cat(parts)).numpy()

    def losses(self, outputs: Array, targets: Array) -> Array:
        with self._running("scoring"):
            return self._scoring_loss(torch.from_numpy(outputs), _tensor(targets)).detach().numpy()

    def batches(self, rows: Rows, seed: int, settings: TrainingSettings) -> Iterator[tuple[Tensor, Tensor]]:
        random, size = np.random.default_rng(seed), settings.batch_size
        block = self._rows_in_a_block(size)
        for _ in range(settings.epochs_for(len(rows))):
            order = random.permutation(len(rows))
            if self.is_own and len(order) > size > 1 and len(order) % size == 1:
                order = order[:-1]  # a last batch of one row would tell BatchNorm that nothing varies
            for start in range(0, len(order), block):
                picked = order[start : start + block]
                x, y = _tensor(rows.x[picked]), _tensor(rows.targets[picked])
                for inputs, targets in zip(torch.split(x, size), torch.split(y, size), strict=True):
                    # BatchNorm refuses a single row, and the same row twice has the same mean loss.
                    is_alone = self.is_own and len(targets) == 1
                    yield (inputs[[0, 0]], targets[[0, 0]]) if is_alone else (inputs, targets)

    def _rows_in_a_block(self, batch: int) -> int:
        """Whole batches are read together."""
        return batch * max(1, _VALUES_AT_ONCE // (batch * prod(self._schema.input_shape)))

    def _build(self) -> nn.Module:
        with seeded(self._seed):
            if self.is_own:
                return own_network(self._functions["build_model"], self._schema).eval()
            return build_network(self._blueprint).eval()

    def _running(self, action: str, kind: type[ModelError] = ModelError) -> AbstractContextManager[None]:
        if not self._functions:
            return nullcontext()
        values = "int64" if self._schema.own.integer_inputs else "float32"
        return blamed(f"{action} on {values} examples of shape {self._schema.input_shape}", kind)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Initialisers and dropout draw from PyTorch's one global generator, so threads take turns with it."""
    with _GLOBAL_RANDOM, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)
        yield


def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # TF32 keeps three digits, and voters must reach a leader's losses to four.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array if array.flags.writeable else array.copy())
