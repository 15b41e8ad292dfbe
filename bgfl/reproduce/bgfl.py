"""The BGFL paper's experiments on Occupancy, and the defence against each of the testbed's attacks."""

import statistics

from bgfl.reproduce import bgfl_defence, bgfl_latency
from bgfl.reproduce.bgfl_runs import FILES, PAPER, occupancy, score_by_round
from bgfl.reproduce.study import Study, mean_score
from bgfl.testbed.run.running import Scenario
from bgfl.testbed.run.summary import RunSummary

TITLE = "Blockchain-enabled group federated learning"

_METHODS = {
    "BGFL": {},
    "BGFL, the paper's rule": {"credit": "sigmoid", "screening": False, "leader_trains": False, "accelerate": False},
    "FedAvg": {"strategy": "fedavg", "groups.count": 1},
    "Random": {"strategy": "random", "groups.count": 1},
}
_REPORTED = {"BGFL, the paper's rule": (0.9327, 0.9694), "FedAvg": (0.8954, 0.5441), "Random": (0.6024, 0.5012)}
"""Clean and with 8 attackers. For FedAvg and Random the paper gives only a gap, which is read as points."""
_MOST_ATTACKERS = 8


def reproduce(study: Study) -> None:
    if study.wants("learning-rate"):
        _learning_rates(study)
    if study.wants("methods"):
        _methods(study)
    if study.wants("attackers"):
        _attackers(study)
    if study.wants("latency"):
        bgfl_latency.latency(study)
    for kind in bgfl_defence.KINDS:
        for name, partition in (("iid", "iid"), ("skewed", "classes:1-4")):
            if study.wants(f"mnist-{name}-{kind}".removesuffix("-open")):
                bgfl_defence.on_mnist(study, partition, kind)
    if study.wants("occupancy-attacks"):
        bgfl_defence.on_occupancy(study)


def _run(study: Study, method: str, attackers: int, seed: int, rate: float = 0.001, test: str = FILES[0]) -> RunSummary:
    settings = PAPER | _METHODS[method] | {"seed": seed, "training.learning_rate": rate}
    division = occupancy(settings | ({"stop.rounds": 3} if study.quick else {}), test=test)
    return study.run(
        f"{method}, {attackers} attackers, {test}, seed {seed}", Scenario(division, [f"noise:{attackers}"])
    )


def _learning_rates(study: Study) -> None:
    runs = {
        rate: _run(study, "BGFL", 0, 0, rate) for rate in ((0.001, 0.1) if study.quick else (1e-4, 0.001, 0.01, 0.1))
    }
    study.table(
        "Learning rate",
        ("Rate", "Validation after round 1", "Best validation", "Test"),
        (
            (rate, score_by_round(run)[1][0], run.validation["accuracy"], run.test["accuracy"])
            for rate, run in runs.items()
        ),
        "The paper's figure 5: higher rates start faster and end worse, and it takes 0.001. One seed.",
    )
    curves = {f"{rate:g}": score_by_round(run) for rate, run in runs.items()}
    study.plot("Accuracy by learning rate", "Round", "Validation accuracy", curves)


def _methods(study: Study) -> None:
    rows = []
    for method in _METHODS:
        for attackers, reported in zip((0, _MOST_ATTACKERS), _REPORTED.get(method, (None, None)), strict=True):
            files = FILES if method == "BGFL" and not study.quick else FILES[:1]
            runs = [[_run(study, method, attackers, seed, test=file) for seed in study.seeds] for file in files]
            scores = [mean_score(each) for each in runs] + [None] * (len(FILES) - len(files))
            validation = statistics.fmean(run.validation["accuracy"] for run in runs[0])
            rows.append((method, attackers, *scores, validation, reported))
    study.table(
        "Accuracy by method",
        ("Method", "Attackers", *FILES, f"{FILES[1]}, as validation", "Paper"),
        rows,
        f"The paper's figures 8 and 9. Means of {len(study.seeds)} seeds; attackers add noise. When one file is the "
        "test, the other is the validation. Every method keeps its best version by validation.",
    )
    curves = {method: score_by_round(_run(study, method, 0, 0)) for method in _METHODS}
    study.plot("Accuracy by round, with no attacker", "Round", "Validation accuracy", curves)


def _attackers(study: Study) -> None:
    counts = range(0, _MOST_ATTACKERS + 1, _MOST_ATTACKERS if study.quick else 2)
    scores = {method: [_run(study, method, count, 0).test["accuracy"] for count in counts] for method in _METHODS}
    study.table(
        "Accuracy by number of attackers",
        ("Method", *map(str, counts)),
        ((method, *accuracies) for method, accuracies in scores.items()),
        f"The paper's figure 9, on {FILES[0]}. One seed.",
    )
    curves = {method: (counts, accuracies) for method, accuracies in scores.items()}
    study.plot("Accuracy by number of attackers", "Attackers among 20 nodes", "Test accuracy", curves)
