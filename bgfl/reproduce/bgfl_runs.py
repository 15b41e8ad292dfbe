"""The data and settings behind the BGFL paper's experiments."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bgfl.data.sources import read_source, source_from_arrays
from bgfl.protocol.settings import BY_SITES, TaskSettings
from bgfl.reproduce import datasets
from bgfl.reproduce.study import Curve
from bgfl.testbed.dividing import Division, divide
from bgfl.testbed.run.summary import RunSummary

NODES, GROUPS = 20, 4
FILES = ("datatest.txt", "datatest2.txt")
PAPER: dict[str, Any] = {
    "model.kind": "cnn1d",
    "training.epochs": 9,
    "training.batch_size": 50,
    "training.learning_rate": 0.001,
    "stop.rounds": 10,
}
_MNIST_VALIDATION_ROWS, _MNIST_ROWS_PER_NODE = 1000, 550


def occupancy(changes: Mapping[str, Any], nodes: int = NODES, test: str = FILES[0]) -> Division:
    """The file that is not the test is the validation."""
    settings = TaskSettings().changed({"data.target": "Occupancy", "data.drop": ["date"], "groups.count": GROUPS})
    settings, folder = settings.changed(changes), datasets.dataset_folder("occupancy")
    names = "datatraining.txt", FILES[1 - FILES.index(test)], test
    data, validation, held_out = (read_source(folder / name, settings.data) for name in names)
    return divide(settings, data, validation, held_out, "iid", nodes)


def mnist(changes: Mapping[str, Any], partition: str) -> Division:
    """The nodes' rows and the validation rows are drawn from the training file by the seed."""
    settings = TaskSettings().changed({"groups.count": GROUPS, **changes})
    x, y, test_x, test_y = datasets.mnist()
    order = np.random.default_rng(settings.seed).permutation(len(y))
    held, dealt = order[:_MNIST_VALIDATION_ROWS], order[_MNIST_VALIDATION_ROWS:][: NODES * _MNIST_ROWS_PER_NODE]
    data = source_from_arrays(x[dealt], y[dealt])
    validation = None if settings.validation == BY_SITES else source_from_arrays(x[held], y[held])
    return divide(settings, data, validation, source_from_arrays(test_x, test_y), partition, NODES)


def score_by_round(run: RunSummary) -> Curve:
    points = [point for point in run.history if point.round >= 1]
    return [point.round for point in points], [point.score for point in points]
