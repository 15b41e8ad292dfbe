"""Moving a module's tensors to and from NumPy, by the roles of a manifest."""

from typing import Literal, cast, get_args

import numpy as np
import torch
from torch import Tensor, nn

from bgfl.protocol.errors import InputError
from bgfl.protocol.tensors import Dtype, Manifest, Tensors, TensorSpec

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class ModuleState:
    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self.refresh()
        self.manifest = _manifest(self._tensors, {id(part) for norm in frozen_norms(module) for part in norm.buffers()})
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
        return {name: array.copy() for name, array in self.views(names).items()}

    def views(self, names: list[str]) -> Tensors:
        return {name: self._tensors[name].numpy(force=True) for name in names}


def frozen_norms(module: nn.Module) -> list[nn.Module]:
    """BatchNorm layers whose parameters are frozen. Their running statistics stay as they are, too."""
    norms = [part for part in module.modules() if isinstance(part, BATCH_NORMS) and part.affine]
    return [norm for norm in norms if not any(parameter.requires_grad for parameter in norm.parameters())]


def _manifest(tensors: dict[str, Tensor], frozen_buffers: set[int]) -> Manifest:
    specs: dict[str, TensorSpec] = {}
    first_names: dict[int, str] = {}
    for name, tensor in tensors.items():
        dtype = str(getattr(tensor, "dtype", type(tensor))).removeprefix("torch.")
        if dtype not in get_args(Dtype):
            raise InputError(f"the model's '{name}' has type {dtype}; use one of {', '.join(get_args(Dtype))}")
        first = first_names.setdefault(id(tensor), name)
        specs[name] = TensorSpec(
            role="tied" if first != name else _role(tensor, frozen_buffers),
            dtype=cast(Dtype, dtype),
            shape=tuple(tensor.shape),
            tied_to=first if first != name else None,
        )
    return Manifest(tensors=specs)


def _role(tensor: Tensor, frozen_buffers: set[int]) -> Literal["parameter", "buffer", "frozen"]:
    if isinstance(tensor, nn.Parameter):
        return "parameter" if tensor.requires_grad else "frozen"
    return "frozen" if id(tensor) in frozen_buffers else "buffer"
