"""The forward and backward passes of any module, on the device that holds it."""

from collections.abc import Callable
from math import prod

import torch
from torch import Tensor, nn

from bgfl.data.model_file import ModelError
from bgfl.learning.losses import Loss
from bgfl.learning.state import ModuleState, frozen_norms
from bgfl.protocol.schema import Schema
from bgfl.protocol.tensors import Tensors

_VALUES_AT_ONCE = 1 << 17


class Autograd:
    def __init__(self, module: nn.Module, state: ModuleState, schema: Schema, loss: Loss) -> None:
        self._module, self._state, self._loss = module, state, loss
        self._frozen_norms = frozen_norms(module)
        self._schema = schema
        self.parameters = state.parameters
        self._device = self.parameters[0].device
        self.rows_at_once = max(8, min(2048, _VALUES_AT_ONCE // prod(schema.input_shape)))

    def load(self, weights: Tensors) -> None:
        self._state.load(weights)

    def weights(self) -> Tensors:
        self._state.refresh()
        return self._state.views(self._state.moving)

    def outputs(self, x: Tensor) -> Tensor:
        if self._module.training:
            self._module.eval()
        with torch.no_grad():
            # A copy, since the rows are used again and a first layer may work in place.
            return self._forward(x.to(self._device, copy=True)).to("cpu", torch.float32)

    def gradients(self, x: Tensor, y: Tensor) -> list[Tensor]:
        if not self._module.training:
            self._module.train()
            for norm in self._frozen_norms:
                norm.eval()
        loss = self._loss(self._forward(x.to(self._device)), y.to(self._device)).mean()
        return [slope.to_dense() for slope in torch.autograd.grad(loss, self.parameters, materialize_grads=True)]

    def _forward(self, x: Tensor) -> Tensor:
        return usual_outputs(self._module, x, self._schema)


def usual_outputs(module: Callable[[Tensor], object], x: Tensor, schema: Schema) -> Tensor:
    """A row for each example, with quantities standardised even if the module gives them in their own units."""
    outputs, rows, width = module(x.long() if schema.own.integer_inputs else x), x.shape[0], schema.outputs
    if not isinstance(outputs, Tensor):
        raise ModelError(
            f"the model must return one tensor, not a {type(outputs).__name__}, unless the file has its own "
            "train and evaluate"
        )
    if outputs.shape != (rows, width) and (width > 1 or outputs.numel() != rows):
        each = "one logit for each class" if schema.classes else "one number for each target"
        raise ModelError(f"for {rows} rows the model gives shape {tuple(outputs.shape)}, not {(rows, width)}: {each}")
    outputs = outputs.reshape(rows, width)
    if schema.own.as_given and schema.kind == "regression":
        means, scales = outputs.new_tensor([(target.mean, target.scale) for target in schema.all_targets]).T
        return outputs.sub(means).div(scales)
    return outputs
