"""What the contracts' events say: the consortium, its tasks and their histories."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from typing import NamedTuple

from bgfl.chain import attested
from bgfl.keys.keyring import Rekeying
from bgfl.protocol.base import FORMAT, Format
from bgfl.protocol.errors import InputError
from bgfl.protocol.formulas import CreditRule
from bgfl.protocol.grouping import Claim
from bgfl.protocol.ledger import Judgement
from bgfl.protocol.masking.terms import TOO_FEW
from bgfl.protocol.task import Aggregation, Label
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
    UPGRADED = 12
    """Not the contracts', and neither is `Outcome.UNDONE`."""


class Outcome(IntEnum):
    ACCEPTED = 0
    REFUSED = 1
    EXPIRED = 2
    DISCARDED = 3
    UNDONE = 4


class Subject(IntEnum):
    SUBMISSION = 1
    DISPUTE = 2
    CLOSING = 3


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
    rounds_need_majority: bool = False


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
    organisation: str = ""
    """Empty where it is one of its own."""
    encryption_key: bytes = b""
    """Empty until the chain has one that the member itself signed."""
    endpoint: str = ""
    tasks: list[int] = field(default_factory=list)
    """In the order in which it was seated in them."""

    @property
    def names(self) -> set[str]:
        """Its own, and its organisation's."""
        return {self.name, self.organisation} - {""}


@dataclass(slots=True)
class Seat:
    number: int
    account: str
    rows: int
    credit: int
    group: int
    may_lead: bool
    organisation: int
    away: bool = False
    lapses: int = 0
    judged_turn: int = 0
    appeal: str | None = None
    appealed_in: int = 0
    fault: str | None = None
    """Why its training failed, until an update of its own is judged again."""
    faulted_in: tuple[int, int] = (0, 0)
    """The group and turn."""


@dataclass(slots=True)
class Poll:
    """One vote. Each organisation casts one, through any of its seats."""

    number: int
    subject: Subject
    submission: Submission | None
    opened: int
    deadline: int
    organisations: int
    committee: tuple[int, ...] = ()
    """The organisations of which four suffice. Where it is empty, a majority of all must agree."""
    order: tuple[int, ...] = ()
    """A seat for each organisation that is asked first, from the best placed on."""
    epoch: int = 0
    widened: bool = False
    votes: dict[int, Vote] = field(default_factory=dict)

    @property
    def needed(self) -> int:
        return (len(self.committee) if self.committee and not self.widened else self.organisations) // 2 + 1


@dataclass(slots=True)
class Dispute:
    """`outcome` is ACCEPTED where the submission was upheld, DISCARDED where no majority voted, and else it fell."""

    submission: Submission
    seat: int
    transaction: str
    poll: Poll | None = None
    outcome: Outcome | None = None
    undone: list[Version] = field(default_factory=list)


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
    """The version that it is merged into. This and the next two are set when its vote opens."""
    alpha: int = 0
    poll: Poll | None = None
    outcome: Outcome | None = None
    decided: int | None = None
    version: int | None = None
    is_moot: bool = False
    """Whether it came after one that was undone, or is that one."""

    @property
    def votes(self) -> dict[int, Vote]:
        return self.poll.votes if self.poll else {}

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
    block: int
    time: int
    round: float = 0


@dataclass(slots=True)
class Group:
    number: int
    x: int
    y: int
    leader: int = 0
    """Who led last, or was named to lead first."""
    members: set[int] = field(default_factory=set)
    turn: Turn | None = None
    pending: Submission | None = None
    complaints: set[int] = field(default_factory=set)
    live: bool = True
    weight: int = 0
    versions: int = 0
    submitted_this_round: int = 0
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
    format: Format = FORMAT
    readers: tuple[str, ...] = ()
    is_masked: bool = False
    """Settled when it starts: by its nodes' claims, of which each asks for masks if the task does."""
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
    accepted: list[Submission] = field(default_factory=list)
    """Less those that were undone."""
    at_issue: Submission | None = None
    """The last that was proposed or disputed."""
    poll: Poll | None = None
    disputes: list[Dispute] = field(default_factory=list)
    is_closing: bool = False
    """Whether it has met its stop rule, and waits only for disputes."""
    organisations: dict[int, list[Seat]] = field(default_factory=dict)
    """Those with a seat that has not left, and these seats."""
    committees: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """By term."""
    term: int = 0
    epochs: list[list[Rekeying]] = field(default_factory=lambda: [[]])
    appellants: set[int] = field(default_factory=set)
    """The seats that have ever appealed."""
    key_holders: set[str] = field(default_factory=set)
    penalty_cause: tuple[str, int | None] = ("", None)
    """What a penalty would now be for, and the submission."""
    credit_history: list[CreditChange] = field(default_factory=list)
    recent_records: tuple[str, ...] = ()
    round: int = 0
    """How many rounds are complete."""
    counted: int = 0
    """Submissions that count toward the round under way."""
    top_scorer: Version | None = None
    """By the scores that voters agreed on."""
    reports: dict[int, dict[int, dict[str, float]]] = field(default_factory=dict)
    """The sites' own scores, by submission, seat and metric."""
    last_reports: set[int] = field(default_factory=set)
    has_all_reports: bool = False

    @property
    def best(self) -> Version | None:
        """None until a version has been made. It may then be version 0."""
        return (
            self.best_among(self.versions) if self.top_scorer and self.label.scored_by == "sites" else self.top_scorer
        )

    @property
    def aggregation(self) -> Aggregation | None:
        """It is settled when the nodes are seated."""
        return ("masked" if self.is_masked else "open") if self.started else None

    def best_among(self, versions: list[Version]) -> Version | None:
        return attested.result_of(self, versions) if self.label.scored_by == "sites" else best_of(versions)

    def is_settled(self, now: float) -> bool:
        """Whether it has ended, and no site's report can change its result any more."""
        awaits_reports = self.label.scored_by == "sites" and self.head.number and not self.has_all_reports
        return self.is_over and not (awaits_reports and now <= (self.ended or 0) + self.rules.vote_seconds)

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
    def progress(self) -> float:
        """In rounds."""
        return self.round + min(1, self.counted / max(1, len(self.groups)))

    @property
    def under_vote(self) -> Submission | None:
        return poll.submission if (poll := self.poll) and poll.subject == Subject.SUBMISSION else None

    def has_voted(self, poll: Poll, seat: Seat) -> bool:
        """Whether its organisation has."""
        return any(other.number in poll.votes for other in self.organisations.get(seat.organisation, ()))

    def unanswered(self, consortium: Consortium) -> list[str]:
        """The nodes that have neither joined nor said why not."""
        nodes = (address for address in consortium.members if consortium.has_role(address, Role.NODE))
        return [address for address in nodes if address not in self.claims and address not in self.declined]

    def turn_deadline(self, turn: Turn) -> int:
        return turn.opened + (self.rules.turn_seconds if turn.leader else 0)

    def score_of(self, version: Version) -> float | None:
        if self.label.scored_by == "sites":
            return attested.score_of(self, version, self.label.metric)
        return None if version.score is None else self.label.from_chain(version.score)

    @property
    def reason(self) -> str | None:
        """Why it ended, as the rest of a sentence."""
        if self.ending == Ending.NOTHING_ACCEPTED and (faults := Counter(self._faults())):
            causes = ", and at ".join(f"{n} of its nodes with {why}" for why, n in faults.items())
            return f"training failed at {causes}" + "; lower the learning rate" * ("TrainingDivergedError" in faults)
        if self.ending == Ending.NEVER_GROUPED and any(claim.masks for claim in self.claims.values()):
            return f"its publisher formed no groups, and {TOO_FEW}"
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
            Ending.NOTHING_ACCEPTED: "no update was good enough to make a version",
            Ending.DISCARDS: "most organisations did not vote on ten submissions in a row",
            Ending.NO_LEADER: "no node was able to lead",
            Ending.UPGRADED: f"the consortium was upgraded. To carry on, run `bgfl export {self.number} --out DIR`, "
            "and publish the task again with `--set model.start_from=DIR`",
        }[self.ending]

    def _faults(self) -> list[str]:
        return [seat.fault for seat in self.seats.values() if seat.fault]


def best_of(versions: Iterable[Version]) -> Version | None:
    """Of equal scores, the later. Format 1 gave version 0 no score."""
    scored = (version for version in versions if version.score is not None)
    return max(scored, key=lambda version: (version.score, version.number), default=None)


class Answer(NamedTuple):
    statistics: str
    refusal: str


@dataclass(slots=True)
class Survey:
    number: int
    publisher: str
    question: bytes
    asked: int
    transaction: str
    answers: dict[str, Answer] = field(default_factory=dict)


class UnknownTaskError(InputError):
    pass


@dataclass(slots=True)
class Consortium:
    members: dict[str, Member] = field(default_factory=dict)
    """Revoked members stay, with no roles."""
    non_nodes: set[str] = field(default_factory=set)
    """The members that are not nodes now, who are few."""
    tasks: dict[int, Task] = field(default_factory=dict)
    surveys: dict[int, Survey] = field(default_factory=dict)

    def task(self, number: int) -> Task:
        if number not in self.tasks:
            known = f"the last is {len(self.tasks)}" if self.tasks else "none has been published"
            raise UnknownTaskError(f"there is no task {number}; {known}")
        return self.tasks[number]

    def has_role(self, address: str, role: Role) -> bool:
        return address in self.members and role in self.members[address].roles

    def holders_of(self, task: Task) -> tuple[bytes, ...]:
        """The encryption keys to which the task's next key goes."""
        return tuple(filter(None, (self.members[address].encryption_key for address in sorted(task.key_holders))))

    def organisation_of(self, address: str) -> str:
        return self.members[address].organisation or self.name_of(address)

    def name_of(self, address: str) -> str:
        return (self.members[address].name if address in self.members else "") or address
