"""What a key holder needs to judge a task's updates: its files, its model and its validation rows."""

import threading
from functools import cached_property

from bgfl.chain.state import Task
from bgfl.data.rows import Rows
from bgfl.ipfs.store import TaskStore
from bgfl.learning.learner import Learner
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.formulas import MAX_MARK
from bgfl.protocol.limits import MAX_VALIDATION_BYTES
from bgfl.protocol.merging import Changes
from bgfl.protocol.messages import Scope
from bgfl.protocol.tensors import Array, Tensors
from bgfl.verify.probes import BLEND_ROWS, Prober, ValidationScorer


class TaskContext:
    """Runs the task's own code, if it has any, so build one only once that code is approved."""

    def __init__(self, task: Task, scope: Scope, store: TaskStore) -> None:
        store.specification.check_rule()
        self.task, self.scope, self.specification, self.store = task, scope, store.specification, store
        self.settings, self.manifest = store.specification.settings, store.specification.manifest
        self._evaluating = threading.RLock()

    def new_learner(self) -> Learner:
        blueprint, code = self.specification.blueprint, self.specification.code_bytes
        learner = Learner(blueprint, seed=self.settings.seed, frozen=self.store.frozen(), code=code)
        if learner.manifest != self.manifest:
            raise ProtocolError("the model built here has other tensors than the task's manifest")
        return learner

    def model(self, version: int) -> Tensors:
        return self.store.model(*self.task.versions[version].model)

    def score(self, weights: Tensors) -> int:
        """The validation score, in the chain's units."""
        with self._evaluating:
            metrics = self._evaluator.metrics(weights, self._validation)
        return self.task.label.to_chain(metrics[self.task.label.metric])

    def mark(self, weights: Tensors) -> int:
        """The accuracy of Eq. 6. For a quantity, R² stands in for it."""
        with self._evaluating:
            metrics = self._evaluator.metrics(weights, self._marking_rows)
        quality = metrics["accuracy"] if "accuracy" in metrics else metrics["r2"]
        return round(MAX_MARK * quality) if quality > 0 else 0

    def prober(self, base: Tensors, head: Tensors, changes: Changes, others_weight: int) -> Prober:
        with self._evaluating:
            return Prober(self._scorer, base, head, changes, others_weight)

    def _evaluate(self, weights: Tensors, rows: Rows) -> tuple[Array, Array]:
        with self._evaluating:
            return self._evaluator.evaluate(weights, rows)

    @cached_property
    def _evaluator(self) -> Learner:
        return self.new_learner()

    @cached_property
    def _validation(self) -> Rows:
        return Rows.from_tensors(self.store.large_tensors(self.task.validation, MAX_VALIDATION_BYTES))

    @cached_property
    def _scorer(self) -> ValidationScorer:
        return ValidationScorer(self._validation, self._evaluate)

    @cached_property
    def _marking_rows(self) -> Rows:
        count = len(self._validation)
        return self._validation.take(range(0, count, -(-count // BLEND_ROWS)))
