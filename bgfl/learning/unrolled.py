"""The forward and backward passes of a small mlp or cnn1d, written out as lists of kernel calls.

At these sizes autograd's bookkeeping costs several times the arithmetic. Here every buffer and view is made once for
a batch size, and all parameters lie in one vector. A convolution is a matrix product over windows, with channels last.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from bgfl.learning.models import Arrange, Expand
from bgfl.protocol.schema import Schema
from bgfl.protocol.tensors import Tensors

MOST_PARAMETERS = 1_000_000
_KEPT_PASSES = 4
_TAPS = 3
_LAYERS = (Arrange, Expand, nn.Flatten, nn.Linear, nn.Conv1d, nn.ReLU)
Call = Callable[[], object]


@dataclass
class _Pass:
    """The calls for one batch size. `backward` is in the order of the layers, and runs from its end."""

    x: Tensor
    output: Tensor
    gradient: Tensor | None = None
    forward: list[Call] = field(default_factory=list)
    backward: list[Call] = field(default_factory=list)


class Unrolled:
    rows_at_once = 256

    @staticmethod
    def suits(network: nn.Module) -> bool:
        """Whether a built-in network can be unrolled, and is small enough to gain by it."""
        known = all(isinstance(layer, _LAYERS) for layer in network.children())
        return known and sum(parameter.numel() for parameter in network.parameters()) <= MOST_PARAMETERS

    def __init__(self, network: nn.Module, schema: Schema) -> None:
        self._schema, self._layers = schema, list(network.named_children())
        self._shapes = {name: tuple(parameter.shape) for name, parameter in network.named_parameters()}
        sizes = [parameter.numel() for parameter in network.parameters()]
        self.parameters, self._gradients = [torch.zeros(sum(sizes))], [torch.zeros(sum(sizes))]
        self._values, self._slopes = (
            dict(zip(self._shapes, torch.split(vector, sizes), strict=True))
            for vector in (*self.parameters, *self._gradients)
        )
        self._views = self._as_in_the_network()
        self._passes: dict[int, _Pass] = {}
        self._shift = torch.tensor(schema.class_weights).log() if schema.class_weights else None
        self._one_hot = torch.eye(schema.outputs)

    def load(self, weights: Tensors) -> None:
        for name, view in self._views.items():
            np.copyto(view, weights[name].reshape(view.shape))

    def weights(self) -> Tensors:
        return {name: view.reshape(self._shapes[name]) for name, view in self._views.items()}

    def outputs(self, x: Tensor) -> Tensor:
        return self._run(x).output.clone()

    def gradients(self, x: Tensor, y: Tensor) -> list[Tensor]:
        """Those of the batch's mean training loss. The next call overwrites them."""
        run = self._run(x)
        assert run.gradient is not None
        if self._schema.kind == "regression":
            torch.sub(run.output, y[:, None], out=run.gradient).mul_(2 / x.shape[0])
        else:
            logits = run.output if self._shift is None else run.output - self._shift
            torch.sub(logits.softmax(1), self._one_hot.index_select(0, y), out=run.gradient).div_(x.shape[0])
        for call in reversed(run.backward):
            call()
        return self._gradients

    def _run(self, x: Tensor) -> _Pass:
        run = self._passes.get(x.shape[0]) or self._plan(x.shape[0])
        run.x.copy_(x)
        for call in run.forward:
            call()
        return run

    def _as_in_the_network(self) -> Tensors:
        """Views of the vector that put channels first again, in convolutions and in the dense layer after them."""
        views = {name: values.numpy() for name, values in self._values.items()}
        channels = 0
        for index, layer in self._layers:
            name = f"{index}.weight"
            if isinstance(layer, nn.Conv1d):
                views[name] = views[name].reshape(layer.out_channels, _TAPS, -1).swapaxes(1, 2)
                channels = layer.out_channels
            elif isinstance(layer, nn.Linear) and channels:
                views[name] = views[name].reshape(layer.out_features, -1, channels).swapaxes(1, 2)
                channels = 0
        return views

    def _plan(self, rows: int) -> _Pass:
        x = torch.empty(rows, *self._schema.input_shape)
        run = _Pass(x, output=x)
        for index, layer in self._layers:
            if isinstance(layer, nn.Conv1d):
                _windows(run, rows, layer.in_channels)
                self._dense(run, index, layer.in_channels * _TAPS)
            elif isinstance(layer, nn.Linear):
                self._dense(run, index, layer.in_features)
            elif isinstance(layer, Expand):
                _expand(run, layer)
            elif isinstance(layer, nn.ReLU):
                run.forward.append(run.output.relu_)
                assert run.gradient is not None
                # The next layer has used the output by then, so its sign can take its place as the mask.
                run.backward += [partial(torch.mul, run.gradient, run.output, out=run.gradient), run.output.sign_]
        if len(self._passes) == _KEPT_PASSES:
            del self._passes[next(iter(self._passes))]
        self._passes[rows] = run
        return run

    def _dense(self, run: _Pass, index: str, width: int) -> None:
        weight, weight_slope = (part[f"{index}.weight"].view(-1, width) for part in (self._values, self._slopes))
        bias, bias_slope = (part[f"{index}.bias"] for part in (self._values, self._slopes))
        x = run.output.view(-1, width)
        output, gradient = (torch.empty(len(x), len(weight)) for _ in range(2))
        run.forward.append(partial(torch.addmm, bias, x, weight.t(), out=output))
        run.backward.append(partial(torch.mm, gradient.t(), x, out=weight_slope))
        run.backward.append(partial(torch.mv, gradient.t(), torch.ones(len(x)), out=bias_slope))
        if run.gradient is not None:
            run.backward.append(partial(torch.mm, gradient, weight, out=run.gradient.view(-1, width)))
        run.output, run.gradient = output, gradient


def _expand(run: _Pass, layer: Expand) -> None:
    """As the first layer it needs no backward pass."""
    x, expanded = run.output, torch.empty(len(run.output), layer.width)
    run.forward.append(lambda: expanded.copy_(layer.forward(x)))
    run.output = expanded


def _windows(run: _Pass, rows: int, channels: int) -> None:
    """Put each position beside its two neighbours, with zeros beyond the ends."""
    x = run.output.view(rows, -1, channels)
    length = x.shape[1]
    padded, windows = torch.zeros(rows, length + 2, channels), torch.empty(rows, length, _TAPS * channels)
    run.forward.append(partial(padded[:, 1:-1].copy_, x))
    run.forward.append(partial(windows.copy_, padded.as_strided(windows.shape, padded.stride())))
    if run.gradient is not None:
        gradient = run.gradient.view_as(x)
        run.gradient = torch.empty(rows, length, _TAPS, channels)
        before, here, after = run.gradient.unbind(2)
        run.backward.append(partial(gradient[:, :-1].add_, before[:, 1:]))
        run.backward.append(partial(gradient[:, 1:].add_, after[:, :-1]))
        run.backward.append(partial(gradient.copy_, here))
    run.output = windows
