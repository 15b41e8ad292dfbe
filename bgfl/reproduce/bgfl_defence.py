"""The default settings against attackers among 20 nodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from bgfl.chain.state import Submission, Vote
from bgfl.leader.voting import Voter
from bgfl.reproduce.bgfl_runs import mnist, occupancy
from bgfl.reproduce.study import Study, mean_score
from bgfl.testbed.dividing import Division
from bgfl.testbed.nodes import NodePlan
from bgfl.testbed.run.running import Scenario
from bgfl.testbed.run.summary import RunSummary

_FEDAVG = {"strategy": "fedavg", "groups.count": 1, "verify": "light"}
_QUICK_ATTACKS = ("label-flip:8", "scale:8")
_POISONS = ("noise:8", "scale:8", "nan:8", "label-flip:8", "sign-flip:8")
_TRICKS = ("free-ride:8", "copy:8", "turncoat:8", "inflate:8")
_MASKED = {"aggregation": "masked", "groups.count": None}
KINDS: dict[str, Mapping[str, Any]] = {
    "open": {},
    "masked": _MASKED,
    "no-rows": {"validation": "sites"},
    "masked-no-rows": _MASKED | {"validation": "sites"},
}


def on_mnist(study: Study, partition: str, kind: str) -> None:
    is_skewed = partition != "iid"
    attacks = [*_POISONS, *(("label-flip:4", "sign-flip:4") if is_skewed else _TRICKS)]
    attacks += ["false-readout:8"] * ("aggregation" in KINDS[kind] and not is_skewed)
    attacks += ["false-score:6"] * ("validation" in KINDS[kind] and not is_skewed)
    _defence(study, f"MNIST, {partition}", partial(mnist, partition=partition), 30 if is_skewed else 15, kind, attacks)


def on_occupancy(study: Study) -> None:
    _defence(study, "Occupancy", occupancy, 10, "open", [*_POISONS, *_TRICKS])


def _defence(
    study: Study,
    title: str,
    divide: Callable[[Mapping[str, Any]], Division],
    rounds: int,
    kind: str,
    attacks: Sequence[str],
) -> None:
    rounds = 4 if study.quick else rounds

    def runs(attack: str | None, changes: Mapping[str, Any]) -> list[RunSummary]:
        return [
            study.run(
                f"{title}, {changes.get('strategy', kind)}, {attack or 'clean'}, seed {seed}",
                Scenario(
                    divide({"seed": seed, "stop.rounds": rounds, **changes}),
                    [attack] if attack else [],
                    adjustments=[_unwatchful],
                ),
            )
            for seed in study.seeds
        ]

    def baseline(attack: str | None) -> float | None:
        is_training_honest = attack is None or attack.startswith("false-score")
        return mean_score(runs(None if is_training_honest else f"absent:{str(attack).partition(':')[2]}", _FEDAVG))

    tried = [None, *(_QUICK_ATTACKS if study.quick else attacks)]
    study.table(
        f"Defence on {title}, {kind}",
        ("Attack", "BGFL", "Baseline", "Gap in points", "Most credit, attacker", "Least credit, honest", "Seeds apart"),
        [_row(attack or "none", runs(attack, KINDS[kind]), baseline(attack)) for attack in tried],
        f"Test accuracy after {rounds} rounds, as the mean of {len(study.seeds)} seeds. The baseline is FedAvg over "
        "the honest nodes alone. Credits are the extremes over all seeds, and the last column counts the seeds in "
        "which every attacker ended below every honest node.",
    )


class _Unwatchful(Voter):
    """These attackers lead and vote correctly, so checking what a committee accepted would only take time."""

    def objection_to(self, accepted: Submission) -> Vote | None:
        return None


def _unwatchful(index: int, plan: NodePlan) -> NodePlan:
    return replace(plan, parts=replace(plan.parts, voter=_Unwatchful))


def _row(attack: str, runs: list[RunSummary], baseline: float | None) -> tuple[str | float | None, ...]:
    score = mean_score(runs)
    honest = [min(node.credit for node in run.nodes if not node.attack) for run in runs]
    attackers = [max(run.credits[address] for address in run.attackers) for run in runs if run.attackers]
    gap = None if score is None or baseline is None else round(100 * (score - baseline), 2)
    apart = sum(map(float.__lt__, attackers, honest, strict=False)) if attackers else None
    return attack, score, baseline, gap, max(attackers, default=None), min(honest), apart
