"""What every peer does: a node's training, and the server's scoring and export. The variable JOB describes it."""

import json
import os
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import model
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import save_file
from torch import nn
from torch.utils.data import TensorDataset

Array = NDArray[Any]
Weights = dict[str, Array]
JOB = SimpleNamespace(**json.loads(os.environ["JOB"]))
FOLDER = Path(JOB.folder)
_ROWS_SCORED_AT_ONCE = 1024


class Scorer:
    """Scores each round's model on the validation rows, and at the end exports the best, as BGFL does."""

    def __init__(self) -> None:
        self.initial = {name: array.copy() for name, array in _weights().items()}
        self.updates = 0
        self._round_ends: list[float] = []
        self._best: tuple[float, Weights] = (-1, {})

    def end_round(self, weights: Weights) -> None:
        self._best = max(self._best, (_accuracy(weights, "validation"), weights), key=lambda scored: scored[0])
        self._round_ends.append(time.monotonic())
        if len(self._round_ends) == JOB.rounds or (JOB.target and self._best[0] >= JOB.target):
            self._export(*self._best)

    def _export(self, validation: float, weights: Weights) -> None:
        save_file(weights, FOLDER / "model.safetensors")
        result = {
            "round_ends": self._round_ends,
            "validation": validation,
            "accuracy": _accuracy(weights, "test"),
            "updates": self.updates,
            "uplink_bytes": self.updates * sum(array.nbytes for array in self.initial.values()),
        }
        (draft := FOLDER / "draft.json").write_text(json.dumps(result))
        draft.rename(FOLDER / "result.json")


def train(node: int, round_number: int, weights: Weights) -> tuple[Weights, int]:
    """A node's new weights, which are good only until the next call, and its number of rows."""
    began, rows = time.monotonic(), _rows(f"node-{node}")
    step = SimpleNamespace(training=JOB, seed=(JOB.seed * 1000 + round_number) * 1000 + node)
    model.train(_loaded(weights), rows, step)
    if JOB.speeds:
        time.sleep(max(0, began + JOB.epochs * len(rows) / JOB.speeds[node] - time.monotonic()))
    return _weights(), len(rows)


def _accuracy(weights: Weights, name: str) -> float:
    network, (x, y) = _loaded(weights), _rows(name).tensors
    with torch.no_grad():
        outputs = torch.cat([network(part) for part in x.split(_ROWS_SCORED_AT_ONCE)])
    return int((outputs.argmax(dim=1) == y).sum()) / len(y)


def _weights() -> Weights:
    return {name: tensor.numpy() for name, tensor in _network().state_dict().items()}


def _loaded(weights: Weights) -> nn.Module:
    for name, array in _weights().items():
        np.copyto(array, weights[name])
    return _network()


@cache
def _network() -> nn.Module:
    torch.manual_seed(JOB.seed)
    return model.build_model()


@cache
def _rows(name: str) -> TensorDataset:
    with np.load(FOLDER / f"{name}.npz") as arrays:
        return TensorDataset(torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"]))
