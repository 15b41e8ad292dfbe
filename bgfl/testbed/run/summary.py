"""What a run reports when it ends."""

from collections import Counter

from pydantic import Field

from bgfl.chain.state import Consortium, Outcome, Task
from bgfl.learning.findings import Baselines
from bgfl.protocol.appfl_settings import Guarantee
from bgfl.protocol.base import Record
from bgfl.protocol.ledger import ABSENT
from bgfl.protocol.merging import ONE
from bgfl.protocol.task import Aggregation, ScoredBy
from bgfl.protocol.traffic import Channel


class Seconds(Record):
    total: float
    per_round: float | None


class Gas(Record):
    """Of all the task's transactions, from publishing to its end."""

    total: int
    per_update: int | None


class Bytes(Record):
    uplink: int
    wide_area: int
    site: int
    channels: dict[Channel, int] = Field(default_factory=dict)

    @classmethod
    def of(cls, traffic: Counter[Channel]) -> Bytes:
        return cls(
            uplink=traffic["uplink"] + traffic["submission"],
            wide_area=traffic["uplink"] + traffic["downlink"] + traffic["replication"],
            site=traffic["site"],
            channels=traffic,
        )


class Point(Record):
    """A version, with the seconds since training began and the uplink bytes so far."""

    version: int
    round: float
    score: float
    seconds: float
    uplink: int


class NodeResult(Record):
    name: str
    address: str
    group: int
    leads: bool
    rows: int
    credit: float
    verdicts: dict[str, int]
    attack: str | None


class RunSummary(Record):
    status: str
    reason: str
    folder: str
    metric: str
    model_cid: str | None
    best_version: int | None
    versions: int
    refused: int
    validation: dict[str, float]
    aggregation: Aggregation | None
    screened: bool
    scored_by: ScoredBy = "shared"
    site_scores: dict[str, dict[str, float]] = Field(default_factory=dict)
    test: dict[str, float]
    credits: dict[str, float]
    attackers: tuple[str, ...]
    seconds: Seconds
    gas: Gas
    bytes: Bytes
    nodes: tuple[NodeResult, ...]
    declined: dict[str, str]
    history: tuple[Point, ...]
    baselines: Baselines | None = None
    privacy: Guarantee | None = None


def node_results(consortium: Consortium, task: Task, attacks: dict[str, str]) -> tuple[NodeResult, ...]:
    verdicts: dict[int, Counter[str]] = {seat: Counter() for seat in task.seats}
    for submission in (each for each in task.submissions if each.outcome == Outcome.ACCEPTED):
        for judgement in submission.judgements:
            verdicts[judgement.seat][task.label.word_for(judgement.word)] += 1
    leaders = {group.turn.leader for group in task.groups.values() if group.turn}
    return tuple(
        NodeResult(
            name=consortium.name_of(seat.account),
            address=seat.account,
            group=seat.group,
            leads=seat.number in leaders,
            rows=seat.rows,
            credit=seat.credit / ONE,
            verdicts=verdicts[seat.number],
            attack=attacks.get(seat.account),
        )
        for seat in task.seats.values()
    )


def updates_judged(task: Task, steps: int) -> int:
    decided = (submission for submission in task.submissions if submission.outcome == Outcome.ACCEPTED)
    return steps * sum(judgement.verdict != ABSENT for submission in decided for judgement in submission.judgements)
