"""A task's model as a row of layers, and the places where it may be cut."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import combinations

import torch
from torch import Tensor, nn

from bgfl.data.rows import Rows
from bgfl.learning.learner import Learner
from bgfl.protocol.errors import InputError
from bgfl.protocol.split_settings import CUTS_NEEDED, SplitStrategy
from bgfl.protocol.task import Specification
from bgfl.protocol.tensors import Tensors

Layers = dict[str, nn.Module]
"""By their paths in the model, with which the names of their tensors begin."""

_PROBE_ROWS = 2


class UncuttableError(InputError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the model cannot be split: {reason}")


class LayerRow:
    """Cut k lies after the first k layers. `widths[k]` values of each row cross it."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        schema = learner.blueprint.data_schema
        if schema.own.trains or schema.own.as_given or schema.targets:
            raise UncuttableError("that takes the built-in loop, on encoded rows with one target")
        module, self.loss = learner.module({}), learner.network.loss
        if not _is_a_row(module):
            raise UncuttableError(
                f"{type(module).__name__} has a forward pass or tensors of its own, so the order of its layers is "
                "unknown. Make it an nn.Sequential, with any part that branches as one layer"
            )
        self._layers = dict(_flattened(module))
        self.processor = next(module.parameters()).device
        self.size = len(self._layers)
        with torch.no_grad():
            self._flow = self.flow(self.probe(_PROBE_ROWS))
            if not torch.allclose(self._flow[-1], module(self._flow[0].clone()), atol=1e-5):
                raise UncuttableError("its layers alone give other outputs than the whole, as a hook can cause")
        self.widths = [value.numel() // _PROBE_ROWS if isinstance(value, Tensor) else 0 for value in self._flow]
        self._objections = {cut: self._objection(cut) for cut in range(1, self.size)}
        self.cuts = [cut for cut, objection in self._objections.items() if not objection]

    def batches(self, rows: Rows, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        return self.learner.network.batches(rows, seed, self.learner.blueprint.training)

    def probe(self, rows: int) -> Tensor:
        """Made-up inputs. They lie between 0 and 1, so that they also pass for token numbers."""
        shape = self.learner.blueprint.data_schema.input_shape
        return torch.rand(rows, *shape, generator=torch.Generator().manual_seed(0))

    def flow(self, x: Tensor) -> list[Tensor]:
        """What enters each layer, and last what leaves the model."""
        values = [x.to(self.processor)]
        for layer in self.copy(0, self.size).values():
            values.append(layer(values[-1].clone() if isinstance(values[-1], Tensor) else values[-1]))
        return values

    def copy(self, start: int, stop: int) -> Layers:
        return deepcopy(dict(list(self._layers.items())[start:stop]))

    def tensor_names(self, start: int, stop: int) -> list[str]:
        """Those that move in training."""
        paths = tuple(f"{path}." for path in list(self._layers)[start:stop])
        return [name for name in self.learner.manifest.moving if name.startswith(paths)]

    def choices(self, count: int) -> list[tuple[int, ...]]:
        """The ways to make `count` cuts. Where it can, each segment begins with a layer that has weights."""
        before_weights = [cut for cut in self.cuts if list(self._layer(cut + 1).parameters())]
        return list(combinations(before_weights if len(before_weights) >= count else self.cuts, count))

    def check(self, strategy: SplitStrategy, cuts: tuple[int, ...]) -> None:
        """Refuse settings that this model cannot follow."""
        for cut in (self.size,) if strategy == "1" else cuts:
            self.check_cut(cut)
        if self.size in cuts:
            raise UncuttableError(f"layer {self.size} is its last; to lend only the loss, set split = 1")
        if len(self.cuts) < CUTS_NEEDED[strategy]:
            reasons = [f"not after layer {cut}, since {reason}" for cut, reason in self._objections.items() if reason]
            raise UncuttableError(
                f"split = {strategy} needs {CUTS_NEEDED[strategy]} of its {self.size - 1} layer boundaries"
                + "".join(f"; {reason}" for reason in reasons[-3:])
            )

    def check_cut(self, cut: int) -> None:
        if objection := self._objection(cut) if cut <= self.size else f"it has {self.size} layers":
            places = ", ".join(f"{cut} ({type(self._layer(cut)).__name__})" for cut in self.cuts) or "no layer"
            raise UncuttableError(f"not after layer {cut}, since {objection}. It can be cut after: {places}")

    def _layer(self, number: int) -> nn.Module:
        return list(self._layers.values())[number - 1]

    def _objection(self, cut: int) -> str | None:
        layers, value, x = list(self._layers.values()), self._flow[cut], self._flow[0]
        front, back = nn.ModuleList(layers[:cut]), nn.ModuleList(layers[cut:])
        if not isinstance(value, Tensor) or value.dtype != torch.float32 or value.shape[:1] != (_PROBE_ROWS,):
            return "what leaves it is not one float32 tensor with a row for each example"
        is_mixed = any(parameter.ndim > 1 for parameter in front.parameters())
        if not is_mixed or bool(torch.isin(x, value).all(0).any()):
            return "raw inputs would leave the device"
        if {*map(id, [*front.parameters(), *front.buffers()])} & {*map(id, [*back.parameters(), *back.buffers()])}:
            return "layers on both sides share weights"
        return None


def learner_for(specification: Specification, frozen: Tensors) -> Learner:
    """Runs the task's code, if it has any."""
    blueprint, code = specification.blueprint, specification.code_bytes
    return Learner(blueprint, seed=specification.settings.seed, frozen=frozen, code=code)


def _is_a_row(module: nn.Module) -> bool:
    is_plain = isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward
    return is_plain and not [*module.parameters(recurse=False), *module.buffers(recurse=False)]


def _flattened(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    # `named_children` would skip a layer that is used twice.
    for name, layer in module.named_modules(remove_duplicate=False):
        if not name or "." in name:
            continue
        if _is_a_row(layer):
            yield from _flattened(layer, f"{prefix}{name}.")
        else:
            yield prefix + name, layer
