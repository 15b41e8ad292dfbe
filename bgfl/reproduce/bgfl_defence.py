"""The default settings against 8 attackers among 20 nodes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from bgfl.reproduce.bgfl_runs import mnist, occupancy
from bgfl.reproduce.study import Study, mean_score
from bgfl.testbed.dividing import Division
from bgfl.testbed.faults.attacks import ATTACKS
from bgfl.testbed.run.running import Scenario
from bgfl.testbed.run.summary import RunSummary

_ATTACKERS = 8
_FEDAVG = {"strategy": "fedavg", "groups.count": 1}
_QUICK_ATTACKS = ("label-flip", "scale")
_OPEN_ATTACKS = tuple(attack for attack in ATTACKS if attack != "false-readout")


def on_mnist(study: Study, partition: str) -> None:
    _defence(study, f"MNIST, {partition}", partial(mnist, partition=partition), rounds=15 if partition == "iid" else 30)


def on_occupancy(study: Study) -> None:
    _defence(study, "Occupancy", occupancy, rounds=10)


def _defence(study: Study, title: str, divide: Callable[[Mapping[str, Any]], Division], rounds: int) -> None:
    rounds = 4 if study.quick else rounds

    def runs(attack: str | None, changes: Mapping[str, Any]) -> list[RunSummary]:
        attacks = [f"{attack}:{_ATTACKERS}"] if attack else []
        return [
            study.run(
                f"{title}, {changes.get('strategy', 'bgfl')}, {attack or 'clean'}, seed {seed}",
                Scenario(divide({"seed": seed, "stop.rounds": rounds, **changes}), attacks),
            )
            for seed in study.seeds
        ]

    clean, honest_alone = mean_score(runs(None, _FEDAVG)), mean_score(runs("absent", _FEDAVG))
    rows = [_row("none", runs(None, {}), clean)]
    rows += [
        _row(attack, runs(attack, {}), honest_alone) for attack in (_QUICK_ATTACKS if study.quick else _OPEN_ATTACKS)
    ]
    study.table(
        f"Defence on {title}",
        ("Attack", "BGFL", "Baseline", "Gap in points", "Most credit, attacker", "Least credit, honest", "Seeds apart"),
        rows,
        f"Test accuracy after {rounds} rounds, as the mean of {len(study.seeds)} seeds. The baseline is FedAvg over "
        "the honest nodes alone. Credits are the extremes over all seeds, and the last column counts the seeds in "
        "which every attacker ended below every honest node.",
    )


def _row(attack: str, runs: list[RunSummary], baseline: float | None) -> tuple[str | float | None, ...]:
    score = mean_score(runs)
    honest = [min(node.credit for node in run.nodes if not node.attack) for run in runs]
    attackers = [max(run.credits[address] for address in run.attackers) for run in runs if run.attackers]
    gap = None if score is None or baseline is None else round(100 * (score - baseline), 2)
    apart = sum(map(float.__lt__, attackers, honest, strict=False)) if attackers else None
    return attack, score, baseline, gap, max(attackers, default=None), min(honest), apart
