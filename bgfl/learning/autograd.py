"""The forward and backward passes of any module."""

from math import prod

import torch
from torch import Tensor, nn

from bgfl.learning.losses import Loss
from bgfl.learning.state import State
from bgfl.protocol.schema import Schema
from bgfl.protocol.tensors import Tensors

_VALUES_AT_ONCE = 1 << 17


class Autograd:
    def __init__(self, module: nn.Module, state: State, schema: Schema, loss: Loss) -> None:
        self._module, self._state, self._loss = module, state, loss
        self.parameters = state.parameters
        self.rows_at_once = max(8, min(1024, _VALUES_AT_ONCE // prod(schema.input_shape)))

    def load(self, weights: Tensors) -> None:
        self._state.load(weights)

    def weights(self) -> Tensors:
        self._state.refresh()
        return self._state.copy(self._state.moving)

    def outputs(self, x: Tensor) -> Tensor:
        if self._module.training:
            self._module.eval()
        with torch.no_grad():
            outputs: Tensor = self._module(x)
        return outputs

    def gradients(self, x: Tensor, y: Tensor) -> list[Tensor]:
        if not self._module.training:
            self._module.train()
        return list(torch.autograd.grad(self._loss(self._module(x), y).mean(), self.parameters))
