"""Reporting how the task's versions do on the rows that this site holds out."""

import math
import threading
import time

from bgfl.chain import attested
from bgfl.chain.state import Version
from bgfl.leader.session import TaskSession
from bgfl.protocol.learning_settings import Metric
from bgfl.protocol.site_scores import ScoreReport

_REPORT_SECONDS = 3
_SCORES_AT_ONCE = 100
_DIGITS = 4


class Scorer:
    """It outlasts the task, since the last version is scored after the end."""

    def __init__(self, session: TaskSession) -> None:
        self.session = session
        self.stopped = threading.Event()

    def is_active(self) -> bool:
        task = self.session.task
        is_done = self.stopped.is_set() or task.is_settled(time.time())
        return not is_done and (task.is_over or self.session.is_active) and bool(self.session.seat.group)

    def serve(self) -> None:
        session, task = self.session, self.session.task
        session.closed.wait(_REPORT_SECONDS)
        with session.changed:
            is_over = task.is_over
            due = [each for each in self.versions() if session.seat.number not in attested.reports_on(task, each)]
        scores = self.scores(due[-_SCORES_AT_ONCE:])
        is_last = is_over and len(due) <= _SCORES_AT_ONCE
        if scores or is_last:
            session.chain.attest(task.number, ScoreReport(scores=scores, is_last=is_last))
        if is_last:
            self.stopped.set()
        else:
            session.chain.catch_up()

    def versions(self) -> list[Version]:
        return attested.versions_to_score(self.session.task)

    def scores(self, due: list[Version]) -> dict[int, dict[Metric, float]]:
        return {each.submission or 0: self.metrics(each) for each in due}

    def metrics(self, version: Version) -> dict[Metric, float]:
        context = self.session.context
        assert context.own_rows is not None
        found = context.own_rows.metrics(context.store.model(*version.model))
        names = [name for name in context.specification.data_schema.metrics if name in found]
        return {name: float(f"{found[name]:.{_DIGITS}g}") for name in names if math.isfinite(found[name])}
