"""The network and the training loop of every system. BGFL takes this as its model file, and the peers import it."""

import json
import os
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.utils.data import TensorDataset


def build_model() -> nn.Module:
    job = json.loads(os.environ["JOB"])
    width, *following = job["widths"]
    layers: list[nn.Module] = []
    if job["kind"] == "cnn1d":
        layers += [nn.Unflatten(1, (1, width)), nn.Conv1d(1, 16, 3, padding=1), nn.ReLU()]
        layers += [nn.Conv1d(16, 32, 3, padding=1), nn.ReLU(), nn.Flatten()]
        width *= 32
    if job["kind"] == "cnn2d":
        layers += [nn.Unflatten(1, (1, 28, 28)), nn.Conv2d(1, 16, 7, stride=3), nn.ReLU(), nn.Flatten()]
        width = 16 * 8 * 8
    for inputs, outputs in pairwise((width, *following)):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def train(model: nn.Module, rows: TensorDataset, step: Any) -> None:
    """A brisk ordinary loop: tensor slices rather than a DataLoader, and the fused optimiser."""
    training, parameters = step.training, list(model.parameters())
    kind = torch.optim.Adam if training.optimizer == "adam" else torch.optim.SGD
    optimizer = kind(parameters, lr=training.learning_rate, fused=True)
    anchors = [(parameter, parameter.detach().clone()) for parameter in parameters if training.proximal]
    random = torch.Generator().manual_seed(step.seed)
    for _ in range(training.epochs):
        x, y = rows[torch.randperm(len(rows), generator=random)]
        for inputs, targets in zip(x.split(training.batch_size), y.split(training.batch_size), strict=True):
            nn.functional.cross_entropy(model(inputs), targets).backward()
            for parameter, start in anchors:
                parameter.grad.add_(parameter.detach() - start, alpha=training.proximal)
            optimizer.step()
            optimizer.zero_grad()
