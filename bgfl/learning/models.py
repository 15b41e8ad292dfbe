"""Networks. Each built-in one is an `nn.Sequential`, so that it can be cut between any two layers."""

from collections.abc import Callable
from itertools import accumulate, pairwise, starmap
from math import prod
from operator import mul
from typing import Any

import torch
from torch import Tensor, nn

from bgfl.data.model_file import ModelError, blamed, call_builder
from bgfl.protocol.errors import InputError
from bgfl.protocol.limits import MAX_MODEL_BYTES, MIB
from bgfl.protocol.schema import Blueprint, Column, Schema

_BY_LAYOUT = {"flat": "mlp", "series": "lstm", "image": "cnn2d"}
_WIDE, _MOST_RAMPS, _LARGEST_SQUARE = 256, 600, 4.0


class Arrange(nn.Module):
    """Gives each example a shape, after moving its last axis to the front if that holds the channels."""

    def __init__(self, shape: tuple[int, ...], channels_last: bool = False) -> None:
        super().__init__()
        self.shape, self.channels_last = shape, channels_last

    def forward(self, x: Tensor) -> Tensor:
        return (x.movedim(-1, 1) if self.channels_last else x).reshape(-1, *self.shape)


class Expand(nn.Module):
    """Each input, its centred square, and for a number a ramp between each two of its knots.

    With squares, 'too far from normal, either way' is as easy to learn as 'too high'. With ramps, so are thresholds and
    skewed columns, as for a tree (Gorishniy et al., 2022, piecewise linear encoding).
    """

    def __init__(self, columns: tuple[Column, ...]) -> None:
        super().__init__()
        *starts, width = accumulate((column.width for column in columns), initial=0)
        stride = 1 + sum(len(column.knots) for column in columns) // _MOST_RAMPS
        ramps = [
            (start, low, 1 / (high - low))
            for start, column in zip(starts, columns, strict=True)
            for low, high in pairwise(column.knots[::stride])
            if low < high
        ]
        sources, lows, slopes = torch.tensor(ramps).reshape(-1, 3).T.contiguous()
        self.sources = nn.Buffer(sources.long(), persistent=False)
        self.lows, self.slopes = (nn.Buffer(each.clone(), persistent=False) for each in (lows, slopes))
        # Zero at the mean. Otherwise hundreds of ramps would act as one huge bias at a site with few classes.
        self.centres = nn.Buffer((-lows * slopes).clamp(0, 1), persistent=False)
        self.width = 2 * width + len(ramps)

    def forward(self, x: Tensor) -> Tensor:
        parts = [x, (0.5 * x * x - 0.5).clamp(max=_LARGEST_SQUARE)]
        if len(self.sources):
            parts.append(((x.index_select(1, self.sources) - self.lows) * self.slopes).clamp(0, 1) - self.centres)
        return torch.cat(parts, dim=1)


class LastState(nn.Module):
    """An LSTM's output after the last time step."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        states: Tensor = self.lstm(x)[0]
        return states[:, -1]


def network_kind(blueprint: Blueprint) -> str:
    return _BY_LAYOUT[blueprint.data_schema.layout] if blueprint.model.kind == "auto" else blueprint.model.kind


def is_table_mlp(blueprint: Blueprint) -> bool:
    """Whether this is the mlp on the standardised rows of a table that is not wide."""
    schema = blueprint.data_schema
    is_table = bool(schema.columns) and schema.layout == "flat" and schema.data.scale
    return is_table and schema.input_shape[0] < _WIDE and network_kind(blueprint) == "mlp"


def build_network(blueprint: Blueprint) -> nn.Sequential:
    schema = blueprint.data_schema
    body = {"mlp": _mlp, "cnn1d": _cnn1d, "cnn2d": _cnn2d, "lstm": _lstm}[network_kind(blueprint)]
    layers, width, hidden = body(schema)
    if is_table_mlp(blueprint):
        expand = Expand(schema.columns)
        layers, width = [expand], expand.width
    widths = (width, *(blueprint.model.hidden or hidden), schema.outputs)
    if 4 * sum(starmap(mul, pairwise(widths))) > MAX_MODEL_BYTES:
        raise InputError(f"dense layers of widths {widths} exceed the limit of {MAX_MODEL_BYTES // MIB} MiB")
    for following in widths[1:-1]:
        layers += [nn.Linear(width, following), nn.ReLU()]
        width = following
    return nn.Sequential(*layers, nn.Linear(width, schema.outputs))


def own_network(build_model: Callable[..., Any], schema: Schema) -> nn.Module:
    """The module of a task's own file."""
    module = call_builder(build_model, schema.input_shape, schema.outputs)
    if not isinstance(module, nn.Module):
        raise ModelError(f"build_model must return a torch.nn.Module, not {type(module).__name__}")
    if any(map(nn.parameter.is_lazy, module.state_dict(keep_vars=True).values())):
        with blamed(f"running the model on examples of shape {schema.input_shape}"), torch.no_grad():
            module.eval()(torch.zeros(2, *schema.input_shape, dtype=torch.int64 if schema.own.integer_inputs else None))
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise ModelError("the model has no parameter to train")
    for parameter in module.parameters():
        parameter.data = parameter.data.contiguous()  # the optimiser walks raw memory
    return module


Body = tuple[list[nn.Module], int, tuple[int, ...]]
"""The first layers, the width of their output, and the default widths of the dense layers that follow."""


def _mlp(schema: Schema) -> Body:
    width = prod(schema.input_shape)
    return [nn.Flatten()], width, (64,) if width >= _WIDE else (64, 64)


def _cnn1d(schema: Schema) -> Body:
    length, channels = _as_series(schema, "cnn1d")
    layers: list[nn.Module] = [Arrange((channels, length), channels_last=len(schema.input_shape) == 2)]
    layers += [nn.Conv1d(channels, 16, 3, padding=1), nn.ReLU(), nn.Conv1d(16, 32, 3, padding=1), nn.ReLU()]
    return [*layers, nn.Flatten()], 32 * length, (32,)


def _lstm(schema: Schema) -> Body:
    length, channels = _as_series(schema, "lstm")
    return [Arrange((length, channels)), LastState(channels, 32)], 32, (32,)


def _cnn2d(schema: Schema) -> Body:
    shape, channels_last = schema.input_shape, False
    if len(shape) == 1 and (side := round(shape[0] ** 0.5)) ** 2 == shape[0]:
        shape = (side, side)
    if len(shape) == 2:
        shape = (1, *shape)
    elif len(shape) == 3 and schema.scaling and schema.scaling.axis == 2:
        shape, channels_last = (shape[2], *shape[:2]), True
    if len(shape) != 3:
        raise InputError(f"model.kind 'cnn2d' takes images, but each example has shape {schema.input_shape}")
    layers: list[nn.Module] = [Arrange(shape, channels_last)]
    channels, height, width = shape
    for depth, following in enumerate((16, 32, 32, 64, 64, 64)):
        if depth >= 2 and max(height, width) <= 8:
            break
        stride = 2 if max(height, width) > 4 else 1
        layers += [nn.Conv2d(channels, following, 3, stride, padding=1), nn.ReLU()]
        channels, height, width = following, -(-height // stride), -(-width // stride)
    return [*layers, nn.Flatten()], channels * height * width, (64,)


def _as_series(schema: Schema, kind: str) -> tuple[int, int]:
    """The length and the channels. A flat row is a series with one channel."""
    if len(schema.input_shape) > 2:
        raise InputError(f"model.kind '{kind}' takes rows or series, but each example has shape {schema.input_shape}")
    length, channels = (*schema.input_shape, 1)[:2]
    return length, channels
