"""What became of one node's updates. The chain has the verdicts, and the sealed records have weights and reasons."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from bgfl.api.views import UpdateView
from bgfl.chain.state import Consortium, Outcome, Submission, Task
from bgfl.client.client import Client
from bgfl.client.specifications import at_hand
from bgfl.client.views import SubmissionDetail
from bgfl.protocol.ledger import ABSENT, Judgement

FETCHERS = 4
_VERDICTS_KEPT = 100_000


class Judged(NamedTuple):
    task: Task
    submission: Submission
    judgement: Judgement


def updates_of(consortium: Consortium, address: str) -> list[Judged]:
    """Those in accepted submissions, newest first. Hold the reader's lock."""
    return [
        Judged(task, submission, judgement)
        for task in reversed(consortium.tasks.values())
        if (seat := task.seat_of.get(address))
        for submission in reversed(task.submissions)
        if submission.outcome == Outcome.ACCEPTED
        for judgement in submission.judgements
        if judgement.seat == seat and judgement.verdict != ABSENT
    ]


class Records:
    """Keeps the decided submissions whose records it has read, since one record serves a whole group."""

    def __init__(self, client: Client) -> None:
        self._client, self._lock = client, Lock()
        self._read: LRUCache[tuple[int, int, Outcome | None], SubmissionDetail] = LRUCache(
            _VERDICTS_KEPT, lambda detail: 1 + len(detail.verdicts)
        )

    def detail(self, task: Task, submission: Submission) -> SubmissionDetail:
        if known := self._known(task, submission):
            return known
        name, detail = _name(task, submission), self._client.describe_submission(task, submission)
        if detail.decided and not detail.record_unread:
            with self._lock:
                self._read[name] = detail
        return detail

    def views(self, updates: Sequence[Judged]) -> list[UpdateView]:
        """A record that IPFS lacks is not waited for."""
        unread = [each for each in updates if not self._known(each.task, each.submission)]
        here = at_hand(self._client.kubo, (each.submission.record for each in unread))

        def view(update: Judged) -> UpdateView:
            task, submission, judgement = update
            detail = self.detail(task, submission) if submission.record in here else self._known(task, submission)
            account = task.seats[judgement.seat].account
            verdicts = detail.verdicts if detail else ()
            return UpdateView(
                task=task.number,
                submission=submission.number,
                verdict=task.label.word_for(judgement.word),
                rulings=next((each.rulings for each in verdicts if each.address == account), ()),
                record_unread=detail.record_unread if detail else "IPFS has not supplied it",
            )

        with ThreadPoolExecutor(FETCHERS if unread else 1) as threads:
            return list(threads.map(view, updates))

    def _known(self, task: Task, submission: Submission) -> SubmissionDetail | None:
        with self._lock:
            return self._read.get(_name(task, submission))


def _name(task: Task, submission: Submission) -> tuple[int, int, Outcome | None]:
    """A dispute can change an outcome."""
    return task.number, submission.number, submission.outcome
