"""A site's scores in a task with differential privacy and no shared rows."""

import logging

from bgfl.chain.state import Version
from bgfl.data.rows import Rows
from bgfl.leader.session import TaskSession
from bgfl.node.privacy import PrivacyLedger
from bgfl.node.scoring import Scorer
from bgfl.protocol.learning_settings import METRICS, Metric
from bgfl.protocol.privacy import scores_cost

log = logging.getLogger(__name__)


class PrivateScorer(Scorer):
    """Each score costs privacy, so it reports one metric, for version 0 and the last, once the task has ended."""

    def __init__(self, session: TaskSession, held_out: Rows | None, ledger: PrivacyLedger) -> None:
        super().__init__(session)
        self._held_out, self._ledger = held_out, ledger

    def versions(self) -> list[Version]:
        task = self.session.task
        return [task.versions[0], task.head] if task.is_over and task.head.number else []

    def scores(self, due: list[Version]) -> dict[int, dict[Metric, float]]:
        from bgfl.learning.private_scores import private_score  # it imports Opacus

        context, label = self.session.context, self.session.task.label
        if not due or self._held_out is None or label.metric not in METRICS[context.specification.data_schema.kind]:
            return {}
        assert label.privacy is not None
        if not self._ledger.charge(context.scope, cost := scores_cost(context.settings), label.privacy):
            log.warning("task %d: the privacy budget is spent, so this node reports no scores", context.scope.task)
            return {}
        learner, found = context.new_learner(), {}
        for version in due:
            score = private_score(
                learner, context.store.model(*version.model), self._held_out, label.metric, cost.noise
            )
            found[version.submission or 0] = {label.metric: float(f"{score:.3g}")}
        return found
