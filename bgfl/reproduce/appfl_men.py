"""APPFL-MEN's experiments: 8 nodes in one group, each with a few classes of MNIST."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence

from bgfl.reproduce import appfl_men_cnn
from bgfl.reproduce.appfl_men_data import NODES, Deal
from bgfl.reproduce.study import Curve, Study, mean_score
from bgfl.testbed.faults.conditions import Conditions
from bgfl.testbed.run.running import Scenario
from bgfl.testbed.run.summary import Point, RunSummary

TITLE = "APPFL-MEN on MNIST"
Changes = dict[str, object]

TRAINING: Changes = {
    "groups.count": 1,
    "training.optimizer": "sgd",
    "training.learning_rate": 0.1,
    "training.epochs": 1,
    "step.quorum": 1,
    "stop.rounds": 80,
}
FEDAVG = TRAINING | {"strategy": "fedavg"}
APPFL = TRAINING | {"step.weighting": "double", "imdus.claims": True, "imdus.reliability": True, "momentum": 0.9}
COMPRESSED = APPFL | {"compression": "auto"}
CNN = APPFL | {
    "model.file": appfl_men_cnn.__file__,
    "training.schedule": "cosine",
    "momentum": 0.85,
    "stop.rounds": 120,
}
PRIVATE = FEDAVG | {"privacy.epsilon": 8, "training.batch_size": 128, "training.learning_rate": 1, "stop.rounds": 20}
UNWAITING = APPFL | {"step.quorum": 0.6, "step.grace": 0.1}
WATCHFUL = APPFL | {"step.silence": 0.5}
FEDASYNC = FEDAVG | {"step.quorum": 0, "step.grace": 0, "step.weighting": "fedasync"}

PLAIN = Conditions()
SLOW = Conditions(speed=6000, slow_nodes=NODES // 4, slowdown=10)
OFFLINE = Conditions(offline=0.3, period=10)
TARGET = 0.9
TIME_LIMIT = 75
RACE: Changes = {"stop.rounds": 10_000, "stop.target": TARGET, "stop.time_limit": TIME_LIMIT}
POOLED_EPOCHS = 30
SWEEP_ROUNDS = 30
QUICK: Changes = {"stop.rounds": 8, "stop.time_limit": 0}
TABLE_2 = {0.2: 0.05, 0.3: 0.15, 0.4: 0.25, 0.5: 0.45, 0.6: 0.45, 0.7: 0.65, 0.8: 0.75}
"""Each q of the paper's table 2, with the middle of its range of compression levels."""


def reproduce(study: Study) -> None:
    runner = _Runner(study)
    experiments = {
        "cnn": _cnn,
        "accuracy": _accuracy,
        "slow": _slow,
        "offline": _offline,
        "privacy": _privacy,
        "sweep": _sweep,
    }
    for name, experiment in experiments.items():
        if study.wants(name):
            experiment(study, runner)


class _Runner:
    def __init__(self, study: Study) -> None:
        self._study, self.deals = study, [Deal(seed) for seed in study.seeds]

    def runs(self, name: str, changes: Changes, conditions: Conditions = PLAIN) -> list[RunSummary]:
        return [self.run(name, changes, conditions, deal) for deal in self.deals]

    def run(self, name: str, changes: Changes, conditions: Conditions, deal: Deal) -> RunSummary:
        division = deal.division(changes | QUICK if self._study.quick else changes)
        scenario = Scenario(division, adjustments=[conditions.adjustment(NODES, deal.seed)])
        return self._study.run(f"{name}, seed {deal.seed}", scenario, deal.recalls)


def _cnn(study: Study, runner: _Runner) -> None:
    runs = runner.runs("APPFL-MEN, CNN", CNN)
    pooled = statistics.fmean(deal.pooled_accuracy(CNN, POOLED_EPOCHS) for deal in runner.deals)
    rows = [("Pooled rows", pooled), ("APPFL-MEN", mean_score(runs))]
    study.table("Accuracy with a CNN", ("Method", "Test accuracy"), rows, "The paper reports 0.964.")


def _accuracy(study: Study, runner: _Runner) -> None:
    methods = {"FedAvg": FEDAVG, "APPFL-MEN": APPFL, "APPFL-MEN, compressed": COMPRESSED}
    runs = {name: runner.runs(name, changes) for name, changes in methods.items()}
    pooled = statistics.fmean(deal.pooled_accuracy(TRAINING, POOLED_EPOCHS) for deal in runner.deals)
    uplinks = {name: statistics.fmean(run.bytes.uplink for run in each) for name, each in runs.items()}
    rows = [(name, mean_score(runs[name]), sent / 1e6, uplinks["APPFL-MEN"] / sent) for name, sent in uplinks.items()]
    header = "Method", "Test accuracy", "Uplink MB", "Times fewer bytes"
    study.table("Accuracy and bytes", header, [("Pooled rows", pooled, None, None), *rows])
    study.plot("Accuracy by round", "Round", "Validation accuracy", _curves(runs, lambda point: point.round))
    by_bytes = _curves(runs, lambda point: point.uplink / 1e6)
    study.plot("Accuracy by bytes", "Uplink MB", "Validation accuracy", by_bytes, log_x=True)


def _slow(study: Study, runner: _Runner) -> None:
    methods = {"FedAvg": FEDAVG, "FedAsync": FEDASYNC, "APPFL-MEN": UNWAITING}
    runs = {name: runner.runs(f"{name}, slow nodes", changes | RACE, SLOW) for name, changes in methods.items()}
    rows = [
        (
            name,
            sum(run.validation.get("accuracy", 0) >= TARGET for run in each),
            statistics.fmean(run.history[-1].seconds for run in each),
            mean_score(each),
            _mean(_slow_recalls(each, runner.deals, alone=False)),
            _mean(_slow_recalls(each, runner.deals, alone=True)),
        )
        for name, each in runs.items()
    ]
    header = "Method", "Runs that got there", "Seconds", "Test accuracy", "On slow nodes' classes", "On theirs alone"
    note = f"A run stops at {TARGET:.0%} on the validation rows, or else after {TIME_LIMIT} s."
    study.table("Two of eight nodes ten times slower", header, rows, note)
    study.plot("Accuracy by time", "Seconds", "Validation accuracy", _curves(runs, lambda point: point.seconds))


def _offline(study: Study, runner: _Runner) -> None:
    runs = {"None": runner.runs("APPFL-MEN", APPFL), "30%": runner.runs("APPFL-MEN, offline", WATCHFUL, OFFLINE)}
    rows = [(name, mean_score(each), statistics.fmean(map(_absent_share, each))) for name, each in runs.items()]
    study.table("Nodes offline at any time", ("Offline", "Test accuracy", "Share of updates missing"), rows)


def _privacy(study: Study, runner: _Runner) -> None:
    runs = {"FedAvg": runner.runs("FedAvg", FEDAVG), "FedAvg with DP-SGD": runner.runs("DP", PRIVATE)}
    rows = [(name, str(each[0].privacy or "none"), mean_score(each)) for name, each in runs.items()]
    study.table("Differential privacy", ("Method", "Guarantee", "Test accuracy"), rows)
    study.plot(
        "Privacy and accuracy by round", "Round", "Validation accuracy", _curves(runs, lambda point: point.round)
    )


def _sweep(study: Study, runner: _Runner) -> None:
    def run(q: float, changes: Changes) -> RunSummary:
        swept = UNWAITING | {"step.decay": q, "stop.rounds": SWEEP_ROUNDS} | changes
        return runner.run(f"q {q}", swept, SLOW, runner.deals[0])

    whole, rows = run(1, {}), []
    for q, keep in list(TABLE_2.items())[:: 6 if study.quick else 1]:
        swept = run(q, {"compression_keep": keep})
        rows.append((q, keep, _bytes_per_update(swept) / _bytes_per_update(whole), mean_score([swept])))
    header = "q", "Share of values sent", "Compression level", "Test accuracy"
    note = f"Slow nodes, {SWEEP_ROUNDS} rounds, one seed. The level is the bytes per update, out of the last row's."
    study.table("The sweep of table 2", header, [*rows, (1.0, 1.0, 1.0, mean_score([whole]))], note)


def _curves(runs: Mapping[str, Sequence[RunSummary]], x: Callable[[Point], float]) -> dict[str, Curve]:
    """Of the first seed."""
    return {name: (list(map(x, run.history)), [p.score for p in run.history]) for name, (run, *_) in runs.items()}


def _slow_recalls(runs: Sequence[RunSummary], deals: Sequence[Deal], alone: bool) -> Iterable[float]:
    """With `alone`, only of the classes that no fast node has."""
    for run, deal in zip(runs, deals, strict=True):
        slow = SLOW.slow_ones(NODES, deal.seed)
        labels = set().union(*(deal.classes[node] for node in slow))
        labels = labels.difference(*(deal.classes[node] for node in range(NODES) if alone and node not in slow))
        yield from (run.test.get(f"recall {label}", 0) for label in labels)


def _mean(values: Iterable[float]) -> float | None:
    return statistics.fmean(found) if (found := list(values)) else None


def _updates(run: RunSummary) -> int:
    return sum(count for node in run.nodes for word, count in node.verdicts.items() if word != "absent")


def _absent_share(run: RunSummary) -> float:
    return 1 - _updates(run) / sum(sum(node.verdicts.values()) for node in run.nodes)


def _bytes_per_update(run: RunSummary) -> float:
    return run.bytes.uplink / _updates(run)
