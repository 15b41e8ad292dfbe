"""The work that every system is given. All read the same arrays, so none pays for parsing or scaling."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from bgfl.data.sources import source_from_arrays
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array
from bgfl.reproduce.datasets import dataset_folder, mnist
from bgfl.testbed.partition import partition

Rows = tuple[Array, Array]
_SCORED_ROWS, _MNIST_VALIDATION_ROWS = 64, 5000


@dataclass(frozen=True)
class Workload:
    """`widths` are those of the inputs, the dense hidden layers and the classes. Only BGFL has `groups`.

    `batches` is how many of them each node's generated rows make. A run ends early once its validation accuracy
    reaches `target`.
    """

    data: Literal["occupancy", "mnist", "generated"]
    kind: Literal["cnn1d", "cnn2d", "mlp"]
    widths: tuple[int, ...]
    nodes: int
    rounds: int
    epochs: int = 1
    batch_size: int = 32
    optimizer: Literal["adam", "sgd"] = "sgd"
    learning_rate: float = 0.05
    groups: int | None = None
    batches: int = 1
    partition: str = "iid"
    speed: float | None = None
    slow_nodes: int = 0
    slowdown: float = 1
    target: float | None = None

    def tiny(self) -> Workload:
        """Enough to see that a cell works."""
        widths = (self.widths[0], *(min(width, 64) for width in self.widths[1:]))
        less = {"rounds": 2, "epochs": 1, "groups": None, "batches": 1, "speed": None, "target": None}
        return replace(self, widths=widths, nodes=min(self.nodes, 3), **less)

    def speeds(self, seed: int) -> list[float]:
        """Each node's rows a second, as `bgfl run` sets them; none if nodes run as fast as they can."""
        if self.speed is None:
            return []
        # It loads PyTorch, and this process would then take a share of the memory that it measures.
        from bgfl.testbed.faults.conditions import Conditions

        slow = Conditions(slow_nodes=self.slow_nodes).slow_ones(self.nodes, seed)
        return [self.speed / (self.slowdown if node in slow else 1) for node in range(self.nodes)]


W1 = Workload("occupancy", "cnn1d", (5, 32, 2), 16, 10, epochs=9, batch_size=50, optimizer="adam", learning_rate=0.001)
W2 = Workload("generated", "mlp", (32, 64, 8), 16, 10)  # 10.5 KB
W3 = Workload("generated", "mlp", (784, 3072, 2880, 8), 8, 3)  # 45.1 MB
W4 = Workload(
    "mnist", "cnn2d", (784, 10), 16, 60, learning_rate=0.1, partition="dirichlet:0.3", target=0.97,
    speed=2000, slow_nodes=4, slowdown=5,
)  # fmt: skip
TENTH_OF_W3 = replace(W3, widths=(784, 1024, 320, 8))  # 4.5 MB
TO_SPLIT = Workload("generated", "mlp", (64, 64, 512, 512, 8), 2, 4, batch_size=64, batches=50)


def write_data(workload: Workload, folder: Path, seed: int = 0) -> None:
    """BGFL deals out `train.npz` itself, into the same shares as the peers' `node-N.npz`."""
    train, validation, test = {"occupancy": _occupancy, "mnist": _mnist, "generated": _generated}[workload.data](
        workload
    )
    numbers = source_from_arrays(np.arange(len(train[1]))[:, None], train[1].astype(np.int64))
    dealt = partition(numbers, DataSettings(kind="classification"), workload.partition, workload.nodes, seed)
    shares = [share.x[:, 0] for share in dealt]
    files = {"train": train, "validation": validation, "test": test}
    files |= {f"node-{node}": (train[0][rows], train[1][rows]) for node, rows in enumerate(shares)}
    for name, (x, y) in files.items():
        np.savez(folder / name, x=x.astype(np.float32), y=y.astype(np.int64))


def _occupancy(_: Workload) -> list[Rows]:
    folder = dataset_folder("occupancy")
    tables = [
        np.loadtxt(folder / f"{name}.txt", delimiter=",", skiprows=1, usecols=range(2, 8))
        for name in ("datatraining", "datatest2", "datatest")
    ]
    mean, scale = tables[1][:, :-1].mean(axis=0), tables[1][:, :-1].std(axis=0)
    return [((table[:, :-1] - mean) / scale, table[:, -1]) for table in tables]


def _mnist(_: Workload) -> list[Rows]:
    x, y, test_x, test_y = mnist()
    validation, train = np.split(np.random.default_rng(0).permutation(len(y)), [_MNIST_VALIDATION_ROWS])
    parts = [(x[train], y[train]), (x[validation], y[validation]), (test_x, test_y)]
    mean, scale = np.float32(x[validation].mean()), np.float32(x[validation].std())
    return [((images - mean) / scale, labels) for images, labels in parts]


def _generated(workload: Workload) -> list[Rows]:
    """A noisy cloud for each class. There is something to learn, so updates are kept."""
    random, classes = np.random.default_rng(0), workload.widths[-1]
    centres = random.normal(0, 0.5, (classes, workload.widths[0]))
    rows = workload.nodes * workload.batches * workload.batch_size
    labels = [np.arange(count) % classes for count in (rows, _SCORED_ROWS, _SCORED_ROWS)]
    return [(random.normal(centres[y]), y) for y in labels]
