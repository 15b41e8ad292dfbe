"""Writing down what a node sends, before it is sent."""

from typing import Any, override

from bgfl.chain.client import Chain
from bgfl.chain.connection import Connection
from bgfl.chain.state import Task
from bgfl.keys.identity import Identity
from bgfl.node.disclosures import PUBLIC, DisclosureLog, key_holders
from bgfl.node.trainer import Trainer
from bgfl.protocol.circles import ONLY_IN_A_SUM
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.grouping import Claim
from bgfl.protocol.messages import StepId
from bgfl.protocol.statistics import Question
from bgfl.protocol.tensors import Tensors


class DisclosingChain(Chain):
    """Notes each call that says something of the site or its rows."""

    def __init__(self, connection: Connection, identity: Identity, disclosures: DisclosureLog) -> None:
        super().__init__(connection, identity)
        self._disclosures = disclosures

    @override
    def join(self, task: int, claim: Claim) -> None:
        self._note(task, f"its number of rows ({claim.rows:,}), speed, latency and position")
        super().join(task, claim)

    @override
    def decline(self, task: int, reason: str) -> None:
        self._note(task, f"why it declined: {reason}")
        super().decline(task, reason)

    @override
    def answer(self, survey: int, statistics: str | None, refusal: str) -> None:
        asked = self.reader.state.surveys[survey]
        question, publisher = _question_in(asked.question), self.reader.state.name_of(asked.publisher)
        if not statistics:
            what, readers = f"why it gave no statistics: {refusal}", PUBLIC
        elif refusal == ONLY_IN_A_SUM:
            what, readers = "the names and kinds of its columns", publisher
        elif question and question.request:
            what, readers = "masked statistics of its columns", f"nobody; their sum with other sites': {publisher}"
        else:
            what, readers = "statistics of its columns", publisher
        self._disclosures.add(None, question.dataset if question else "", what, readers)
        super().answer(survey, statistics, refusal)

    @override
    def attest(self, task: int, *rest: Any, **named: Any) -> None:
        self._note(task, "scores of versions on its held-out rows")
        super().attest(task, *rest, **named)

    @override
    def report_fault(self, task: int, *rest: Any, **named: Any) -> None:
        self._note(task, "the kind of error that its training raised")
        super().report_fault(task, *rest, **named)

    @override
    def vote(self, task: Task, *rest: Any, **named: Any) -> None:
        self._note(task.number, "a vote")
        super().vote(task, *rest, **named)

    @override
    def submit(self, task: Task, *rest: Any, **named: Any) -> None:
        self._note(task.number, "its group's result, as leader", key_holders(self.reader.state, task))
        super().submit(task, *rest, **named)

    def note_update(self, task: Task) -> None:
        holders = key_holders(self.reader.state, task)
        if task.is_masked:
            self._note(task.number, "a masked update", f"nobody; its read-outs and its group's sum: {holders}")
        else:
            self._note(task.number, "an open update", holders)

    def _note(self, task: int, what: str, readers: str = PUBLIC) -> None:
        self._disclosures.add(task, self.reader.state.task(task).label.dataset, what, readers)


def _question_in(text: bytes) -> Question | None:
    try:
        return Question.from_bytes(text)
    except ProtocolError:
        return None


class DisclosedTrainer:
    """An update counts as sent once it is trained."""

    def __init__(self, trainer: Trainer, chain: DisclosingChain, task: Task) -> None:
        self._trainer, self._chain, self._task = trainer, chain, task

    def train(self, base: Tensors, place: StepId) -> Tensors:
        change = self._trainer.train(base, place)
        self._chain.note_update(self._task)
        return change
