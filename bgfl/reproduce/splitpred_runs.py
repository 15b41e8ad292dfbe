"""The runs behind the SplitPred experiments: C-MAPSS FD001, with its engines divided among sites."""

import hashlib
import re
import statistics
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from bgfl.data.preprocessing import encode, fit_schema
from bgfl.data.sources import read_source, read_test
from bgfl.learning.export import load_export
from bgfl.learning.learner import Learner
from bgfl.local.files import write_atomically
from bgfl.protocol.errors import TaskFailedError
from bgfl.protocol.settings import TaskSettings
from bgfl.reproduce.datasets import dataset_folder
from bgfl.reproduce.study import Study
from bgfl.testbed.dividing import Division, divide
from bgfl.testbed.run.devices import Fleet
from bgfl.testbed.run.running import Scenario
from bgfl.testbed.run.summary import RunSummary

CAP = 125
_SETTINGS = [f"setting{number}" for number in (1, 2, 3)]
_STEADY_SENSORS = [f"sensor{number}" for number in (1, 5, 6, 10, 16, 18, 19)]
_COMMON = {
    "data.columns": ["engine", "cycle", *_SETTINGS, *(f"sensor{number}" for number in range(1, 22))],
    "data.unit": "engine",
    "data.time": "cycle",
    "data.keep": ["cycle"],
    "data.remaining_life": True,
    "training.min_batches": 0,
    "training.warm_up": 0,
    "training.weight_decay": 0,
    "strategy": "fedavg",
    "groups.count": 1,
    "selection.min_nodes": 1,
    "step.quorum": 1,
}
PAPER = {
    "data.drop": _STEADY_SENSORS,
    "training.epochs": 25,
    "training.batch_size": 1 << 15,  # each of the paper's iterations takes all of a device's rows
    "training.learning_rate": 0.005,
    "training.optimizer": "adam",
    "stop.rounds": 10,
}
WINDOWED = {
    "data.drop": [*_SETTINGS, *_STEADY_SENSORS],
    "data.window": 60,
    "data.cap": CAP,
    "model.kind": "cnn1d",
    "training.epochs": 1,
    "training.batch_size": 64,
    "training.learning_rate": 0.001,
    "stop.rounds": 20,
}
"""The best of thirteen settings on the validation engines of seed 0."""

_PAPER_MODEL = '''\
from torch import nn


class Span(nn.Module):
    """Takes 0 to 1 to the range of the labels, in the task's standardised units."""

    def forward(self, x):
        return {least} + {span} * x


def build_model(input_shape, outputs):
    first, second, last = nn.Linear(18, {width}), nn.Linear({width}, {width}), nn.Linear({width}, 1)
    nn.init.constant_(last.bias, 0.5)  # or a last ReLU may be dead from the start
    return nn.Sequential(first, nn.{0}(), second, nn.{1}(), last, nn.{2}(), Span())


def loss(outputs, targets):
    return nn.functional.mse_loss(outputs, targets).sqrt()
'''


@dataclass(frozen=True)
class Arm:
    """A way to train."""

    name: str
    sites: int = 10
    settings: Mapping[str, Any] = field(default_factory=dict)
    devices: int | None = None


@dataclass(frozen=True)
class Layers:
    """The paper's table 1, and its variants."""

    width: int = 16
    activations: tuple[str, str, str] = ("ReLU", "ReLU", "Sigmoid")


def train(
    study: Study, arm: Arm, changes: Mapping[str, Any], layers: Layers | None, seed: int = 0, weigh: bool = False
) -> RunSummary:
    """`test` gains `true_rmse`, against lives with no cap, and with `weigh` the megabytes of a site's processes."""
    folder = dataset_folder("cmapss")
    settings = TaskSettings().changed({**_COMMON, **changes, **arm.settings, "seed": seed})
    engines = read_source(folder / "train_FD001.txt", settings.data)
    test = read_test(folder / "test_FD001.txt", settings.data, lives=folder / "RUL_FD001.txt")
    division = divide(settings, engines, None, test, "iid", arm.sites)
    if layers:
        model = _write_model(study.folder, layers, division)
        division = replace(division, settings=division.settings.changed({"model.file": str(model)}))
    with _weighing(weigh) as peaks:
        name = f"{arm.name}{' memory' * weigh} seed {seed}"
        scenario = Scenario(division, fleet=Fleet(arm.devices))
        summary = study.run(name, scenario, lambda run: {"true_rmse": _true_rmse(run, division)} | _by_role(peaks))
    if summary.status != "finished":
        raise TaskFailedError(f"the run '{name}' failed: {summary.reason}")
    return summary


def _write_model(folder: Path, layers: Layers, division: Division) -> Path:
    schema = fit_schema(division.validation, division.settings.data)
    labels = encode(division.validation, schema).y
    least, span = float(labels.min()), float(labels.max() - labels.min())
    code = _PAPER_MODEL.format(*layers.activations, width=layers.width, least=f"{least:.4f}", span=f"{span:.4f}")
    path = folder.resolve() / "models" / f"{hashlib.sha256(code.encode()).hexdigest()[:12]}.py"
    write_atomically(path, code.encode())
    return path


def _true_rmse(run: Path, division: Division) -> float:
    model = load_export(run)
    schema = model.blueprint.data_schema
    uncapped = schema.model_copy(update={"data": schema.data.model_copy(update={"cap": None})})
    return Learner(model.blueprint, code=model.code).metrics(model.tensors, encode(division.test, uncapped))["rmse"]


@contextmanager
def _weighing(is_wanted: bool) -> Iterator[dict[str, int]]:
    """The most private memory seen in each node's and each device's process, known by the name of its log."""
    peaks: dict[str, int] = defaultdict(int)
    done = threading.Event()

    def watch() -> None:
        while is_wanted and not done.wait(0.3):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    for file in process.open_files():
                        if match := re.search(r"(node-\d+(-device-\d+)?)\.log$", file.path):
                            peaks[match[1]] = max(peaks[match[1]], process.memory_full_info().uss)
                            break

    threading.Thread(target=watch, name="weighing", daemon=True).start()
    try:
        yield peaks
    finally:
        done.set()


def _by_role(peaks: Mapping[str, int]) -> dict[str, float]:
    sizes = defaultdict(list)
    for name, size in dict(peaks).items():
        sizes[name.partition("-")[2].partition("-")[2] or "node"].append(size / 1e6)
    return {role: statistics.median(megabytes) for role, megabytes in sizes.items()}
