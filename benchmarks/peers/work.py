"""What every peer does: a node's training, and the server's scoring and export. The variable JOB describes it."""

import json
import os
import time
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import save_file
from torch import nn

Array = NDArray[Any]
Weights = dict[str, Array]
JOB = SimpleNamespace(**json.loads(os.environ["JOB"]))
FOLDER = Path(JOB.folder)
_ROWS_SCORED_AT_ONCE = 1024


class TorchLoop:
    """A brisk ordinary loop: tensor slices rather than a DataLoader, and the fused optimiser."""

    def __init__(self) -> None:
        torch.manual_seed(JOB.seed)
        width, *following = JOB.widths
        layers: list[nn.Module] = []
        if JOB.kind == "cnn1d":
            layers += [nn.Unflatten(1, (1, width)), nn.Conv1d(1, 16, 3, padding=1), nn.ReLU()]
            layers += [nn.Conv1d(16, 32, 3, padding=1), nn.ReLU(), nn.Flatten()]
            width *= 32
        for inputs, outputs in pairwise((width, *following)):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        self._network = nn.Sequential(*layers[:-1])

    def initial(self) -> Weights:
        return {name: tensor.numpy().copy() for name, tensor in self._network.state_dict().items()}

    def train(self, weights: Weights, x: Array, y: Array, seed: int) -> Weights:
        """The result is the network's own memory, and so is good only until the next call."""
        self._load(weights)
        kind = torch.optim.Adam if JOB.optimizer == "adam" else torch.optim.SGD
        optimizer = kind(self._network.parameters(), lr=JOB.learning_rate, fused=True)
        random = np.random.default_rng(seed)
        for _ in range(JOB.epochs):
            order = random.permutation(len(y))
            for inputs, targets in zip(*(torch.tensor(a[order]).split(JOB.batch_size) for a in (x, y)), strict=True):
                nn.functional.cross_entropy(self._network(inputs), targets).backward()
                optimizer.step()
                optimizer.zero_grad()
        return {name: tensor.numpy() for name, tensor in self._network.state_dict().items()}

    def outputs(self, weights: Weights, x: Array) -> Array:
        self._load(weights)
        with torch.no_grad():
            return torch.cat([self._network(part) for part in torch.tensor(x).split(_ROWS_SCORED_AT_ONCE)]).numpy()

    def _load(self, weights: Weights) -> None:
        for name, tensor in self._network.state_dict().items():
            np.copyto(tensor.numpy(), weights[name])


class BgflLoop:
    """BGFL's own learner, to tell what its loop gains from what its protocol gains."""

    def __init__(self) -> None:
        from bgfl.learning.learner import Blueprint, Learner

        schema = {
            "kind": "classification",
            "data": {},
            "layout": "flat",
            "input_shape": JOB.widths[:1],
            "scaling": {"axis": 0, "means": [0], "scales": [1]},
            "classes": [str(label) for label in range(JOB.widths[-1])],
        }
        training = {name: getattr(JOB, name) for name in ("epochs", "batch_size", "optimizer", "learning_rate")}
        fields = {"data_schema": schema, "model": {"kind": JOB.kind, "hidden": JOB.widths[1:-1]}, "training": training}
        self._learner = Learner(Blueprint.model_validate_json(json.dumps(fields)), seed=JOB.seed)
        self.outputs = self._learner.outputs

    def initial(self) -> Weights:
        return self._learner.initial()[0]

    def train(self, weights: Weights, x: Array, y: Array, seed: int) -> Weights:
        from bgfl.data.rows import Rows

        return self._learner.train(weights, Rows(x, y), seed)


class Scorer:
    """Scores each round's model on the validation rows, and after the last exports the best, as BGFL does."""

    def __init__(self) -> None:
        self.initial = _loop().initial()
        self.updates = 0
        self._round_ends: list[float] = []
        self._best: tuple[float, Weights] = (-1, {})

    def end_round(self, weights: Weights) -> None:
        self._best = max(self._best, (_accuracy(weights, "validation"), weights), key=lambda scored: scored[0])
        self._round_ends.append(time.monotonic())
        if len(self._round_ends) == JOB.rounds:
            self._export(self._best[1])

    def _export(self, weights: Weights) -> None:
        save_file(weights, FOLDER / "model.safetensors")
        result = {"round_ends": self._round_ends, "accuracy": _accuracy(weights, "test"), "updates": self.updates}
        (draft := FOLDER / "draft.json").write_text(json.dumps(result))
        draft.rename(FOLDER / "result.json")


def train(node: int, round_number: int, weights: Weights) -> tuple[Weights, int]:
    """A node's new weights, and its number of rows."""
    x, y = _rows(f"node-{node}")
    return _loop().train(weights, x, y, (JOB.seed * 1000 + round_number) * 1000 + node), len(y)


def _accuracy(weights: Weights, name: str) -> float:
    x, y = _rows(name)
    return float((_loop().outputs(weights, x).argmax(axis=1) == y).mean())


@cache
def _loop() -> TorchLoop | BgflLoop:
    return TorchLoop() if JOB.loop == "torch" else BgflLoop()


@cache
def _rows(name: str) -> tuple[Array, Array]:
    with np.load(FOLDER / f"{name}.npz") as arrays:
        return arrays["x"], arrays["y"]
