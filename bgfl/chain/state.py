"""What the contracts' events say: the consortium, its tasks and their histories."""

from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from typing import NamedTuple

from bgfl.protocol.errors import InputError
from bgfl.protocol.formulas import CreditRule
from bgfl.protocol.grouping import Claim
from bgfl.protocol.ledger import Judgement
from bgfl.protocol.task import Label
from bgfl.protocol.turn import Turn

CREDIT_RULES: tuple[CreditRule, ...] = ("verdicts", "sigmoid", "none")
GROUPING_SECONDS = 300


class Role(IntFlag):
    NODE = 1
    PUBLISHER = 2
    AUDITOR = 4


class State(IntEnum):
    OPEN = 1
    RUNNING = 2
    FINISHED = 3
    FAILED = 4
    CANCELLED = 5


class Ending(IntEnum):
    ROUNDS = 1
    TARGET_SCORE = 2
    PATIENCE = 3
    TIME_LIMIT = 4
    CANCELLED = 5
    TOO_FEW_NODES = 6
    TOO_LITTLE_COMPUTE = 7
    NEVER_GROUPED = 8
    NOTHING_ACCEPTED = 9
    DISCARDS = 10
    NO_LEADER = 11


class Outcome(IntEnum):
    ACCEPTED = 0
    REFUSED = 1
    EXPIRED = 2
    DISCARDED = 3


class Requirements(NamedTuple):
    compute: int
    latency: int
    reputation: int
    nodes: int
    join_seconds: int


class Rules(NamedTuple):
    rounds: int
    patience: int
    time_limit: int
    turn_seconds: int
    vote_seconds: int
    target: int
    credit_rule: CreditRule


class Model(NamedTuple):
    cid: str
    digest: str


class Ballot(NamedTuple):
    choice: Outcome
    model: Model | None = None


class Vote(NamedTuple):
    ballot: Ballot
    score: int = 0
    reason: str = ""


class CreditChange(NamedTuple):
    seat: int
    credit: int
    cause: str
    submission: int | None
    time: int


@dataclass(slots=True)
class Member:
    address: str
    name: str
    roles: Role
    encryption_key: bytes
    endpoint: str = ""


@dataclass(slots=True)
class Seat:
    number: int
    account: str
    rows: int
    credit: int
    group: int
    may_lead: bool
    away: bool = False
    lapses: int = 0
    judged_turn: int = 0
    appeal: str | None = None


@dataclass(slots=True)
class Submission:
    number: int
    turn: Turn
    record: str
    change: str
    weight: int
    weight_allowed: int
    judgements: list[Judgement]
    head_when_submitted: int
    submitted: int
    transaction: str
    head: int = 0
    """The version that it is merged into. This and the next three are set when its vote opens."""
    alpha: int = 0
    committee: tuple[int, ...] = ()
    deadline: int = 0
    plenary: bool = False
    votes: dict[int, Vote] = field(default_factory=dict)
    outcome: Outcome | None = None
    decided: int | None = None
    version: int | None = None

    @property
    def staleness(self) -> int:
        return self.head - self.turn.base


@dataclass(slots=True)
class Version:
    number: int
    model: Model
    score: int | None
    submission: int | None
    transaction: str
    time: int
    round: float = 0


@dataclass(slots=True)
class Group:
    number: int
    x: int
    y: int
    members: set[int] = field(default_factory=set)
    turn: Turn | None = None
    pending: Submission | None = None
    complaints: set[int] = field(default_factory=set)
    live: bool = True
    weight: int = 0
    versions: int = 0
    last_record: str | None = None
    merged_into: int | None = None


@dataclass(slots=True)
class Task:
    number: int
    publisher: str
    label: Label
    specification: str
    validation: str
    requirements: Requirements
    rules: Rules
    published: int
    versions: list[Version]
    state: State = State.OPEN
    ending: Ending | None = None
    started: int | None = None
    ended: int | None = None
    claims: dict[str, Claim] = field(default_factory=dict)
    declined: dict[str, str] = field(default_factory=dict)
    sealed_keys: dict[str, bytes] = field(default_factory=dict)
    seats: dict[int, Seat] = field(default_factory=dict)
    seat_of: dict[str, int] = field(default_factory=dict)
    groups: dict[int, Group] = field(default_factory=dict)
    turns: dict[tuple[int, int], Turn] = field(default_factory=dict)
    """By group and turn number, in the order in which they opened."""
    submissions: list[Submission] = field(default_factory=list)
    under_vote: Submission | None = None
    credit_history: list[CreditChange] = field(default_factory=list)
    recent_records: tuple[str, ...] = ()
    counted: int = 0
    """Submissions that count toward the rounds."""
    best: Version | None = None

    @property
    def head(self) -> Version:
        return self.versions[-1]

    @property
    def is_over(self) -> bool:
        return self.state > State.RUNNING

    @property
    def join_by(self) -> int:
        return self.published + self.requirements.join_seconds

    @property
    def round(self) -> int:
        """How many rounds are complete."""
        return self.counted // max(1, len(self.groups))

    def unanswered(self, consortium: Consortium) -> list[str]:
        """The nodes that have neither joined nor said why not."""
        nodes = (address for address in consortium.members if consortium.has_role(address, Role.NODE))
        return [address for address in nodes if address not in self.claims and address not in self.declined]

    def turn_deadline(self, turn: Turn) -> int:
        return turn.opened + (self.rules.turn_seconds if turn.leader else 0)

    def score_of(self, version: Version) -> float | None:
        return None if version.score is None else self.label.from_chain(version.score)

    @property
    def reason(self) -> str | None:
        """Why it ended, as the rest of a sentence."""
        needs, offered = self.requirements, sum(claim.compute for claim in self.claims.values())
        return {
            None: None,
            Ending.ROUNDS: f"all {self.rules.rounds} rounds were run",
            Ending.TARGET_SCORE: "the target score was reached",
            Ending.PATIENCE: f"the score did not improve for {self.rules.patience} rounds",
            Ending.TIME_LIMIT: "the time limit was reached",
            Ending.CANCELLED: "its publisher cancelled it",
            Ending.TOO_FEW_NODES: f"too few eligible nodes: {len(self.claims)} joined, and it needs {needs.nodes}",
            Ending.TOO_LITTLE_COMPUTE: f"its nodes offer {offered / 1000:g} of {needs.compute / 1000:g} GFLOPS needed",
            Ending.NEVER_GROUPED: "its publisher formed no groups that meet its requirements",
            Ending.NOTHING_ACCEPTED: "no update was ever accepted",
            Ending.DISCARDS: "ten submissions in a row expired or found no majority",
            Ending.NO_LEADER: "no node was able to lead",
        }[self.ending]


class UnknownTaskError(InputError):
    pass


@dataclass(slots=True)
class Consortium:
    members: dict[str, Member] = field(default_factory=dict)
    """Revoked members stay, with no roles."""
    non_nodes: set[str] = field(default_factory=set)
    """The members that are not nodes now, who are few."""
    tasks: dict[int, Task] = field(default_factory=dict)

    def task(self, number: int) -> Task:
        if number not in self.tasks:
            known = f"the last is {len(self.tasks)}" if self.tasks else "none has been published"
            raise UnknownTaskError(f"there is no task {number}; {known}")
        return self.tasks[number]

    def has_role(self, address: str, role: Role) -> bool:
        return address in self.members and role in self.members[address].roles

    def name_of(self, address: str) -> str:
        return (self.members[address].name if address in self.members else "") or address
