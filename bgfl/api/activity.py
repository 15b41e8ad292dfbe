"""What the chain's events say beyond its state: their order, when each turn ran, and in which transactions."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bgfl.chain.fold.event import Event
from bgfl.chain.reader import Reader
from bgfl.chain.state import Submission, Task
from bgfl.protocol.ledger import ABSENT
from bgfl.protocol.turn import Turn


class Happening(NamedTuple):
    name: str
    task: int | None
    submission: int | None
    version: int | None
    block: int
    transaction: str


class Instant(NamedTuple):
    time: int
    block: int


@dataclass(slots=True)
class TurnSpan:
    turn: Turn
    opened: Instant
    submission: Submission | None = None
    submitted: Instant | None = None
    closed: Instant | None = None
    ending: str = "replaced"
    """What to call it if it closes with no submission."""


@dataclass(slots=True)
class TaskActivity:
    spans: list[TurnSpan] = field(default_factory=list)
    open_spans: dict[int, TurnSpan] = field(default_factory=dict)
    transactions: list[str] = field(default_factory=list)
    verdicts: int = 0
    time: int = 0
    """Of the latest event that carries one."""

    def note(self, task: Task, event: Event) -> None:
        if event.transaction not in self.transactions[-1:]:
            self.transactions.append(event.transaction)
        self.time = event.fields.get("time", self.time)
        now = Instant(self.time, event.block)
        match event.name:
            case "TurnOpened":
                self._close(event["group"], now)
                self.spans.append(TurnSpan(task.turns[event["group"], event["turn"]], now))
                self.open_spans[event["group"]] = self.spans[-1]
            case "Submitted":
                span = self.open_spans[event["group"]]
                span.submission, span.submitted = task.submissions[-1], now
            case "Accepted" | "Dismissed":
                submission = task.submissions[event["submission"] - 1]
                self._close(submission.turn.group, now)
                if event.name == "Accepted":
                    self.verdicts += sum(judgement.verdict != ABSENT for judgement in submission.judgements)
            case "Merged":
                self._close(event["group"], now)
            case "Ended" | "Undone":
                for group, span in list(self.open_spans.items()):
                    span.ending = "unfinished" if event.name == "Ended" else "restarted"
                    self._close(group, now)

    def _close(self, group: int, now: Instant) -> None:
        if span := self.open_spans.pop(group, None):
            span.closed = now


class Activity:
    """Attach it before the reader has read anything. It changes only under the reader's lock."""

    def __init__(self, reader: Reader) -> None:
        self.happenings: list[Happening] = []
        self.tasks: dict[int, TaskActivity] = {}
        self._state = reader.state
        reader.after_event.append(self._note)

    def _note(self, event: Event) -> None:
        submission, version = event.fields.get("submission"), None
        if event.task is not None:
            task = self._state.tasks[event.task]
            if event.name == "Published":
                self.tasks[event.task] = TaskActivity()
            self.tasks[event.task].note(task, event)
            if event.name == "Accepted":
                version = task.submissions[event["submission"] - 1].version
        self.happenings.append(Happening(event.name, event.task, submission, version, event.block, event.transaction))
