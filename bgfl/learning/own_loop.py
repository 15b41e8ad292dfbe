"""Calling a model file's own `train`, `evaluate` and `predict`."""

import multiprocessing
import random
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn
from torch.utils.data import TensorDataset

from bgfl.data.model_file import SIGNATURES, Functions, ModelError, TrainingCodeError, blamed
from bgfl.data.rows import Rows
from bgfl.learning.state import ModuleState, frozen_norms
from bgfl.protocol.learning_settings import Parameters, TrainingSettings


@dataclass(frozen=True)
class TrainingStep:
    """What `train` is told. `round` counts from 1, and `state` is the site's own, from one step to the next."""

    round: int
    rounds: int
    device: torch.device
    parameters: Parameters
    training: TrainingSettings
    state: dict[str, Any]
    seed: int


class OwnLoop(Protocol):
    """Works on the weights that were loaded last."""

    def train(self, rows: Rows, step: TrainingStep) -> None: ...

    def evaluate(self, rows: Rows) -> dict[str, float]: ...

    def predict(self, given: Any) -> Any: ...


class OwnFunctions:
    def __init__(self, functions: Functions, module: nn.Module, state: ModuleState) -> None:
        self._functions, self._module, self._state = functions, module, state
        for norm in frozen_norms(module):
            norm.register_forward_pre_hook(_keep_statistics)
        # A DataLoader's workers must be forks, since a new process could not import the task's code.
        multiprocessing.set_start_method("fork", force=True)

    def train(self, rows: Rows, step: TrainingStep) -> None:
        # The generators are seeded but not locked, which would keep this node from voting until it has trained.
        torch.manual_seed(step.seed % 2**63)
        np.random.seed(step.seed % 2**32)
        random.seed(step.seed)
        try:
            with blamed(SIGNATURES["train"], TrainingCodeError):
                self._functions["train"](self._module.train(), _as_taken(rows), step)
        finally:
            self._settle()

    def evaluate(self, rows: Rows) -> dict[str, float]:
        with blamed(SIGNATURES["evaluate"]), torch.no_grad():
            scores = self._functions["evaluate"](self._module.eval(), _as_taken(rows, copy=True))
        self._settle()
        if not isinstance(scores, Mapping) or "loss" not in scores:
            raise ModelError(f'{SIGNATURES["evaluate"]} must return a dict of numbers, one of them named "loss"')
        return as_numbers(scores)

    def predict(self, given: Any) -> Any:
        with blamed(SIGNATURES["predict"]), torch.no_grad():
            return self._functions["predict"](self._module.eval(), given)

    def _settle(self) -> None:
        self._module.eval().zero_grad()
        self._state.refresh()


def as_numbers(scores: Mapping[str, Any]) -> dict[str, float]:
    with blamed("reading its metrics as numbers"):
        return {str(name): float(value) for name, value in scores.items()}


def _as_taken(rows: Rows, copy: bool = False) -> Any:
    """Shared rows are copied, since every node must go on scoring the same ones whatever the code does to them."""
    if rows.given is None:
        return TensorDataset(torch.tensor(np.asarray(rows.x)), torch.tensor(rows.targets))
    given = rows.given.open()
    is_in_memory = isinstance(given, tuple | list | dict | TensorDataset) or hasattr(given, "shape")
    return deepcopy(given) if copy and is_in_memory else given


def _keep_statistics(norm: nn.Module, inputs: object) -> None:
    """A loop calls `model.train()`, but a frozen layer's statistics are never sent."""
    norm.eval()
