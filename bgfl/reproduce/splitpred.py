"""The experiments of Bharti and McGibney, IEEE Access 9 (2021), on C-MAPSS FD001 (Saxena and Goebel, NASA, 2008)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bgfl.reproduce.splitpred_runs import CAP, PAPER, WINDOWED, Arm, Layers, train
from bgfl.reproduce.study import Study, mean_score
from bgfl.testbed.run.summary import RunSummary

TITLE = "SplitPred on C-MAPSS FD001"

SPLITPRED2 = Arm("SplitPred2", settings={"split": 2, "split_cuts": [4]})
PLAIN, CENTRAL = Arm("Plain FL"), Arm("Central", sites=1)
ARMS = (
    Arm("SplitPred1", settings={"split": 1}),
    SPLITPRED2,
    Arm("SplitPred3", settings={"split": 3, "split_cuts": [2, 4]}),
    PLAIN,
    CENTRAL,
)
_QUICK = {"stop.rounds": 3}
_CONVERGED = 1.02


def reproduce(study: Study) -> None:
    for experiment in (sweep, convergence, activations, widths, memory, traffic, accuracy):
        if study.wants(experiment.__name__):
            experiment(study)


def sweep(study: Study) -> None:
    """Figures 9 and 10."""
    rates, arms = ((0.005,), [SPLITPRED2]) if study.quick else ((0.001, 0.005, 0.05), ARMS)
    rows: list[list[str | float]] = []
    for optimizer in ("adam", "sgd"):
        for rate in rates:
            changes = {"training.optimizer": optimizer, "training.learning_rate": rate}
            runs = [_paper_run(study, arm, changes) for arm in arms]
            rows.append([optimizer, rate, *(f"{run.validation['rmse']:.2f} ({_converged(run)})" for run in runs)])
    note = "RMSE on every cycle of the validation engines, with no cap, and the first round within 2% of it. One seed."
    study.table("Optimiser and learning rate", ("Optimiser", "Rate", *(arm.name for arm in arms)), rows, note)


def convergence(study: Study) -> None:
    """Figures 11 and 12."""
    runs = {arm.name: _paper_run(study, arm) for arm in ARMS}
    study.table(
        "Convergence",
        ("Training", "Rounds to converge", "Seconds a round", "Validation RMSE", "Test RMSE"),
        (
            (name, _converged(run), run.seconds.per_round, run.validation["rmse"], run.test["rmse"])
            for name, run in runs.items()
        ),
        "Adam at 0.005, 25 iterations a round, no cap, one seed. All the sites' processes share one machine.",
    )
    curves = {
        name: ([point.version for point in run.history], [point.score for point in run.history])
        for name, run in runs.items()
    }
    study.plot("Convergence", "Round", "Validation RMSE, no cap", curves)


def activations(study: Study) -> None:
    """Table 2."""
    paper = {("Sigmoid",) * 3: 308, ("ReLU", "ReLU", "Sigmoid"): 303, ("ReLU",) * 3: 304}
    runs = {names: _paper_run(study, SPLITPRED2, layers=Layers(activations=names)) for names in paper}
    study.table(
        "Table 2: activation functions",
        ("Layers 1, 2 and 3", "Training seconds", "Test RMSE", "Paper's seconds"),
        ((", ".join(names), run.history[-1].seconds, run.test["rmse"], paper[names]) for names, run in runs.items()),
        "SplitPred2, no cap, one seed.",
    )


def widths(study: Study) -> None:
    """Table 3."""
    paper = {8: (327, 31.65), 16: (303, 22.40), 32: (313, 22.54), 64: (308, 22.23)}
    runs = {
        width: _paper_run(study, SPLITPRED2, layers=Layers(width)) for width in list(paper)[: 2 if study.quick else 4]
    }
    study.table(
        "Table 3: hidden neurons",
        ("Neurons", "Training seconds", "Test RMSE", "Paper's seconds", "Paper's RMSE"),
        (
            (f"{width}, {width}", run.history[-1].seconds, run.test["rmse"], *paper[width])
            for width, run in runs.items()
        ),
        "SplitPred2, no cap, one seed.",
    )


def memory(study: Study) -> None:
    """Table 5."""
    rows: list[list[str | float | None]] = []
    for arm, paper in zip(ARMS, (41, 55, 75, 11, None), strict=True):
        found = train(study, _sized(study, arm), PAPER | _QUICK, Layers(), weigh=True).test
        parts = [found.get(role) for role in ("device-1", "device-2", "node")]
        rows.append([arm.name, *parts, sum(filter(None, parts)), paper])
    study.table(
        "Table 5: memory",
        ("Training", "Device", "Neighbour", "Node", "Site", "Paper"),
        rows,
        "Peak private megabytes in three rounds, as the median over sites. The interpreter and the libraries, which "
        "the processes share here, are not counted.",
    )


def traffic(study: Study) -> None:
    """Figure 13."""
    sites = _sized(study, PLAIN).sites
    eight_bits = replace(SPLITPRED2, name="SplitPred2, 8 bits", settings={**SPLITPRED2.settings, "split_bits": 8})
    gathered = replace(SPLITPRED2, name=f"SplitPred2, 2 sites of {sites // 2} devices", sites=2, devices=sites // 2)
    sent = {}
    for arm in (*ARMS, eight_bits, gathered):
        run = _paper_run(study, arm)
        sent[arm.name] = run.bytes.site / run.versions / 1000, run.bytes.wide_area / run.versions / 1000
    plain = sent[PLAIN.name][1]
    savings = {name: plain / wide for name, (_, wide) in sent.items() if name != CENTRAL.name}
    best = max(savings[arm.name] for arm in ARMS[:3])
    study.table(
        "Traffic",
        ("Training", "Local kB a round", "Wide-area kB a round", "Wide-area saving"),
        ((name, *kilobytes, savings.get(name)) for name, kilobytes in sent.items()),
        f"{sites} devices hold the rows. The paper's tenfold saving {'holds' if best >= 10 else 'does not hold'}: the "
        f"best strategy saves {best:.2f} times. Central training first needs every row sent to one place, which is "
        "not counted.",
    )


def accuracy(study: Study) -> None:
    """Table 4."""
    split = replace(SPLITPRED2, settings={"split": 2})
    cases = [
        ("18-16-16-1", SPLITPRED2, PAPER, Layers()),
        ("18-16-16-1", SPLITPRED2, PAPER | {"data.cap": CAP}, Layers()),
        ("cnn1d, 60 cycles", split, WINDOWED, None),
        *([] if study.quick else [("cnn1d, 60 cycles", CENTRAL, WINDOWED, None)]),
    ]
    rows: list[list[str | float | None]] = []
    for model, arm, changes, layers in cases:
        brief = {**changes, **(_QUICK if study.quick else {})}
        runs = [train(study, _sized(study, arm), brief, layers, seed) for seed in study.seeds]
        each = ", ".join(f"{run.test['rmse']:.2f}" for run in runs)
        cap = str(changes.get("data.cap", "none"))
        rows.append([model, arm.name, cap, mean_score(runs), each, mean_score(runs, "true_rmse")])
    study.table(
        "Accuracy",
        ("Model", "Training", "Label cap", "Test RMSE", "By seed", "Against uncapped lives"),
        rows,
        "The last cycle of the 100 test engines. The cap applies to training and test labels alike, except in the last "
        "column. The paper has 22.40 with no cap, and cites 16.14 for a central LSTM.",
    )


def _paper_run(
    study: Study, arm: Arm, changes: Mapping[str, Any] | None = None, layers: Layers | None = None
) -> RunSummary:
    settings = {**PAPER, **(changes or {}), **(_QUICK if study.quick else {})}
    return train(study, _sized(study, arm), settings, layers or Layers())


def _sized(study: Study, arm: Arm) -> Arm:
    return replace(arm, sites=min(4, arm.sites)) if study.quick else arm


def _converged(run: RunSummary) -> int:
    return next(point.version for point in run.history if point.score <= _CONVERGED * run.validation["rmse"])
