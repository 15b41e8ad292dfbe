"""The paper's figures 6 and 7: a round's communication time, from measured bytes and a model of the links."""

import math
from dataclasses import dataclass, replace

from bgfl.reproduce.bgfl_runs import NODES, PAPER, occupancy
from bgfl.reproduce.study import Study
from bgfl.testbed.run.running import Scenario

_BYTES_PER_SECOND = 10e6 / 8
_SURVIVING_100_METRES = 0.99
_LEAST_COMMITTEE = 3
_USUAL_METRES = 1000
_MODEL = (
    "Seconds a round. Each node has one 10 Mbit/s link, and 1% of the bytes are lost, and sent again, for every 100 m. "
    "Nodes lie at distance D from FedAvg's server, whose link carries every exchange. With L groups, a member is D/√L "
    "from its leader, the leaders work side by side, and the voters share the fetches from IPFS, over distance D."
)


@dataclass(frozen=True)
class _Round:
    """The measured bytes of one round."""

    groups: int
    exchanged: float
    fetched: float

    def seconds(self, metres: float) -> float:
        within = _transfer(self.exchanged / self.groups, metres / math.sqrt(self.groups))
        return within + _transfer(self.fetched / max(_LEAST_COMMITTEE, self.groups), metres)


def latency(study: Study) -> None:
    counts, distances = (NODES,) if study.quick else (8, 14, NODES), (200, _USUAL_METRES, 2000, 5000, 10_000)
    designs = {"FedAvg": (1, "light")} | {
        f"{groups} groups, {verify}": (groups, verify) for groups in (2, 4) for verify in ("light", "full")
    }
    rounds = {name: [_measure(study, nodes, *design) for nodes in counts] for name, design in designs.items()}
    by_count = {name: [each.seconds(_USUAL_METRES) for each in measured] for name, measured in rounds.items()}
    by_distance = {name: [measured[-1].seconds(metres) for metres in distances] for name, measured in rounds.items()}
    for title, axis, points, seconds in (
        (f"Latency by node count, at {_USUAL_METRES:,} m", "Nodes", counts, by_count),
        (f"Latency by distance, with {NODES} nodes", "Metres", distances, by_distance),
    ):
        study.table(title, (axis, *seconds), zip(points, *seconds.values(), strict=True), _MODEL)
        study.plot(title, axis, "Seconds a round", {name: (points, values) for name, values in seconds.items()})


def _measure(study: Study, nodes: int, groups: int, verify: str) -> _Round:
    """One group stands for FedAvg, whose server nobody checks."""
    rounds, strategy = 2 if study.quick else 5, "bgfl" if groups > 1 else "fedavg"
    changes = {"groups.count": groups, "verify": verify, "strategy": strategy, "stop.rounds": rounds}
    division = occupancy(PAPER | changes | {"training.epochs": 1}, nodes)
    # A voter fetches the validation rows once, which would weigh too much in so few rounds.
    division = replace(division, validation=division.validation.take(range(0, len(division.validation), 50)))
    channels = study.run(f"latency, {nodes} nodes", Scenario(division)).bytes.channels
    exchanged, fetched = channels["uplink"] + channels["downlink"], channels["replication"] * (groups > 1)
    return _Round(groups, exchanged / rounds, fetched / rounds)


def _transfer(size: float, metres: float) -> float:
    return size / _BYTES_PER_SECOND / math.pow(_SURVIVING_100_METRES, metres / 100)
