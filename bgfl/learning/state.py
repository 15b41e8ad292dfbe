"""Moving a module's tensors to and from NumPy, by the roles of a manifest."""

from typing import Literal, cast, get_args

import numpy as np
import torch
from torch import Tensor, nn

from bgfl.protocol.errors import InputError
from bgfl.protocol.tensors import Dtype, Manifest, Tensors, TensorSpec


class State:
    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self.refresh()
        self.manifest = _manifest(self._tensors)
        self.moving = list(self.manifest.moving)
        self.frozen = [name for name, spec in self.manifest.tensors.items() if spec.role == "frozen"]
        self.parameters = [self._tensors[name] for name in self.moving if self._tensors[name].requires_grad]

    def refresh(self) -> None:
        """Look the tensors up again, since a module may replace a buffer while it trains."""
        self._tensors: dict[str, Tensor] = self._module.state_dict(keep_vars=True)
        self._views: Tensors = {}

    def load(self, tensors: Tensors) -> None:
        for name, array in tensors.items():
            if name not in self._views:
                tensor = self._tensors[name].detach()
                if not tensor.is_cpu:
                    tensor.copy_(torch.tensor(array))
                    continue
                self._views[name] = tensor.numpy()
            np.copyto(self._views[name], array)

    def copy(self, names: list[str]) -> Tensors:
        return {name: self._tensors[name].detach().to("cpu", copy=True).numpy() for name in names}


def _manifest(tensors: dict[str, Tensor]) -> Manifest:
    specs: dict[str, TensorSpec] = {}
    first_names: dict[int, str] = {}
    for name, tensor in tensors.items():
        dtype = str(getattr(tensor, "dtype", type(tensor))).removeprefix("torch.")
        if dtype not in get_args(Dtype):
            raise InputError(f"the model's '{name}' has type {dtype}; use one of {', '.join(get_args(Dtype))}")
        first = first_names.setdefault(id(tensor), name)
        is_parameter = isinstance(tensor, nn.Parameter)
        specs[name] = TensorSpec(
            role="tied" if first != name else "buffer" if not is_parameter else _role(tensor),
            dtype=cast(Dtype, dtype),
            shape=tuple(tensor.shape),
            tied_to=first if first != name else None,
        )
    return Manifest(tensors=specs)


def _role(parameter: Tensor) -> Literal["parameter", "frozen"]:
    return "parameter" if parameter.requires_grad else "frozen"
