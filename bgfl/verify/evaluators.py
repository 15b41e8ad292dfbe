"""How a task measures its models. Its specification picks the way, and nobody else needs to know which."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from bgfl.data.rows import Rows
from bgfl.learning.learner import Learner
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.formulas import MAX_MARK
from bgfl.protocol.merging import Changes
from bgfl.protocol.task import Label
from bgfl.protocol.tensors import Array, Tensors
from bgfl.verify.probes import BLEND_ROWS, Prober, ValidationScorer

_NEEDS_ROWS = "the task has a setting that needs shared validation rows"


class Evaluator(Protocol):
    """Safe to share between threads."""

    def score(self, weights: Tensors) -> int:
        """By the task's metric, in the chain's units."""

    def mark(self, weights: Tensors) -> int:
        """The accuracy of Eq. 6, in 250ths. For a quantity, R² stands in for it."""

    def prober(self, base: Tensors, head: Tensors, changes: Changes, others_weight: int) -> Prober:
        """Takes the readings by which one step's changes are screened."""


class NoSharedRows:
    """Voters have no rows in common, so every version has the same score on chain. The sites report theirs later."""

    def score(self, weights: Tensors) -> int:
        return 0

    def mark(self, weights: Tensors) -> int:
        raise ProtocolError(_NEEDS_ROWS)

    def prober(self, base: Tensors, head: Tensors, changes: Changes, others_weight: int) -> Prober:
        raise ProtocolError(_NEEDS_ROWS)


class SharedRows:
    """Measures on the publisher's validation rows. It fetches them, and builds the model, when first asked."""

    def __init__(self, label: Label, new_learner: Callable[[], Learner], fetch_rows: Callable[[], Rows]) -> None:
        self._label, self._new_learner, self._fetch_rows = label, new_learner, fetch_rows
        self._lock = threading.RLock()

    def score(self, weights: Tensors) -> int:
        with self._lock:
            return self._label.to_chain(self._learner.metrics(weights, self._rows)[self._label.metric])

    def mark(self, weights: Tensors) -> int:
        with self._lock:
            metrics = self._learner.metrics(weights, self._marking_rows)
        quality = metrics["accuracy"] if "accuracy" in metrics else metrics["r2"]
        return round(MAX_MARK * quality) if quality > 0 else 0

    def prober(self, base: Tensors, head: Tensors, changes: Changes, others_weight: int) -> Prober:
        with self._lock:
            return Prober(self._scorer, base, head, changes, others_weight)

    def _evaluate(self, weights: Tensors, rows: Rows) -> tuple[Array, Array]:
        with self._lock:
            return self._learner.evaluate(weights, rows)

    @cached_property
    def _learner(self) -> Learner:
        return self._new_learner()

    @cached_property
    def _rows(self) -> Rows:
        return self._fetch_rows()

    @cached_property
    def _scorer(self) -> ValidationScorer:
        return ValidationScorer(self._rows, self._evaluate)

    @cached_property
    def _marking_rows(self) -> Rows:
        return self._rows.take(range(0, len(self._rows), -(-len(self._rows) // BLEND_ROWS)))
