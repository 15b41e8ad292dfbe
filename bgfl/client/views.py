"""What the command line's `--json`, the Python API and the REST API all answer with."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from bgfl.protocol.appfl_settings import Guarantee
from bgfl.protocol.base import Record
from bgfl.protocol.learning_settings import Metric
from bgfl.protocol.task import Aggregation, ScoredBy
from bgfl.protocol.vetting import Vetting


class Who(Record):
    address: str
    name: str = Field(description="As admitted, or else the address.")


class TaskSummary(Record):
    task: int
    name: str
    description: str
    dataset: str
    publisher: Who
    state: str = Field(description="open, running, finished, failed or cancelled.")
    reason: str | None = Field(description="Why it ended.")
    published: datetime
    started: datetime | None
    ended: datetime | None
    round: int = Field(description="Rounds that are complete.")
    rounds: int = Field(description="Rounds after which it stops.")
    nodes: int = Field(description="Seated, or while the task is open, joined.")
    versions: int = Field(description="Not counting version 0, the initial weights.")
    metric: Metric
    scored_by: ScoredBy = Field(description="On shared validation rows, or as the sites attest for their own.")
    aggregation: Aggregation | None = Field(description="Of its updates. It is settled at its start.")
    screened: bool = Field(description="If not, a well-formed update's verdict is `not screened`.")
    best_version: int | None
    best_score: float | None = Field(description="On the rows that `scored_by` names.")
    model_cid: str | None = Field(description="Of the best version.")


class SpecificationView(Record):
    """What a task predicts, and how it is set."""

    kind: str = Field(description="classification or regression.")
    target: str | None = Field(description="The column to predict. Arrays have none.")
    classes: tuple[str, ...]
    columns: tuple[str, ...] = Field(description="Those that it predicts from. Arrays have none.")
    input_shape: tuple[int, ...] = Field(description="Of one encoded example.")
    model_bytes: int
    steps: int = Field(description="In each submission.")
    settings: dict[str, JsonValue] = Field(description="By the names that `--set` takes.")


class SiteScore(Who):
    organisation: str
    scores: dict[str, float] = Field(description="Empty where the site has too few rows, or has not reported.")
    first_scores: dict[str, float] = Field(description="Of version 0.")


class SiteScores(Record):
    task: int
    version: int
    metric: Metric
    pooled: dict[str, float] = Field(description="Over organisations, without the highest and the lowest third.")
    sites: tuple[SiteScore, ...]
    alone: dict[str, float] | None = Field(default=None, description="Only in `bgfl scores --alone`.")


class Wait(Record):
    what: Literal["join", "grouping", "update", "submission", "vote", "dispute", "closing", "election"]
    group: int | None
    submission: int | None
    who: tuple[Who, ...]
    until: datetime = Field(description="When any node may enforce the deadline.")


class Absence(Who):
    reason: str


class GroupView(Record):
    group: int
    state: Literal["training", "queued", "under vote", "leaderless", "merged", "ended"]
    leader: Who | None
    members: tuple[str, ...]
    turn: int | None
    merged_into: int | None
    position: tuple[float, float] = Field(description="Its centre when it was formed, in kilometres.")


class VoteView(Who):
    organisation: str
    choice: str = Field(description="accepted, refused or expired.")
    score: float | None
    reason: str | None


class DisputeView(Record):
    submission: int
    by: Who
    outcome: Literal["open", "upheld", "undecided", "undone"] = Field(description="What became of the submission.")
    versions_undone: int
    votes: tuple[VoteView, ...]
    transaction: str


class TaskStatus(TaskSummary):
    specification_cid: str
    validation_cid: str
    groups: tuple[GroupView, ...]
    waiting: tuple[Wait, ...]
    left_out: tuple[Absence, ...] = Field(description="Nodes that do not take part, and why.")
    faults: tuple[Absence, ...] = Field(description="Nodes whose training fails, and the kind of error.")
    disputes: tuple[DisputeView, ...]
    vetting: Vetting | None = Field(description="Of the best version.")
    organisations: int = Field(description="Those with a node in the task. Each has one vote.")
    privacy: Guarantee | None = Field(description="The most that the task costs any site, if it is private.")
    settings: dict[str, JsonValue] | None = Field(description="By the names that `--set` takes; None without IPFS.")


class Credit(Who):
    """A node's seat and standing in one task."""

    organisation: str
    task: int
    seat: int
    group: int | None = Field(description="None once it has left.")
    leads: bool
    credit: float
    rows: int = Field(description="As claimed, and then capped.")
    compute: float = Field(description="GFLOPS, as claimed.")
    position: tuple[float, float] = Field(description="Kilometres, as claimed.")
    verdicts: dict[str, int] = Field(description="Counts of helpful or not screened, neutral, harmful and absent.")


class CreditMove(Record):
    task: int
    address: str
    credit: float = Field(description="After the move.")
    cause: str
    submission: int | None
    time: datetime


class NodeView(Who):
    revoked: bool
    endpoint: str | None = Field(description="A node without one never leads.")
    organisation: str = Field(description="Its name, for a node that is one of its own.")
    reputation: float = Field(description="The median of `reputations`, or 0.5.")
    reputations: dict[str, float] = Field(description="By publisher. A task's limit R looks at its own publisher's.")
    tasks: tuple[int, ...] = Field(description="In which it has held a seat.")


class VersionView(Record):
    version: int
    cid: str
    digest: str = Field(description="SHA-256 of the weights, as safetensors.")
    score: float | None
    best: bool
    transaction: str
    time: datetime
    round: float
    submission: int | None = None
    group: int | None = None
    parent: int | None = Field(None, description="The version that the group's change was merged into.")
    base: int | None = Field(None, description="The version that the group trained from.")
    alpha: float | None = Field(None, description="The mixing weight.")
    staleness: int | None = None


class RulingView(Record):
    step: int
    verdict: str
    reason: str
    weight: float = Field(description="Its share of the step's average.")


class VerdictView(Who):
    verdict: str = Field(description="helpful or not screened, neutral, harmful or absent: the turn's gravest.")
    rulings: tuple[RulingView, ...] = Field(description="From the sealed record, where that could be read.")


class SubmissionView(Record):
    """One link of a group's ledger, as the chain anchors it."""

    submission: int
    group: int
    turn: int
    leader: Who
    outcome: str = Field(description="pending, accepted, refused, expired, discarded, undone or unfinished.")
    version: int | None
    base: int
    alpha: float | None
    staleness: int | None
    record_cid: str
    previous_record_cid: str | None
    change_cid: str
    transaction: str
    submitted: datetime
    decided: datetime | None


class SubmissionDetail(SubmissionView):
    votes: tuple[VoteView, ...]
    verdicts: tuple[VerdictView, ...]
    record_unread: str | None = Field(description="Why the verdicts have no rulings.")
