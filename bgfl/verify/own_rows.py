"""What one site makes of a model on its own rows. Nobody else can check it."""

import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np

from bgfl.data.rows import Rows
from bgfl.learning.learner import Learner
from bgfl.protocol.merging import ONE
from bgfl.protocol.schema import Schema
from bgfl.protocol.screening.rule import Findings
from bgfl.protocol.screening.sites import View
from bgfl.protocol.tensors import Array, Tensors
from bgfl.verify.probes import SOLO_ROWS, ValidationScorer

_MOST_CLASSES, _WIDE_RANGE = 0.9, 0.5
_RUINOUS_RISE, _HARMFUL_RISE = 50, 1.5


class OwnRows:
    """Safe to share between threads. A site with few classes, or a narrow range, can tell only what is ruinous."""

    def __init__(self, schema: Schema, new_learner: Callable[[], Learner], rows: Rows) -> None:
        self._new_learner, self._held_out, self._lock = new_learner, rows.held_out, threading.RLock()
        held = [] if rows.held_out is None else [rows.held_out]
        lacking = 4 * SOLO_ROWS - sum(map(len, held))
        self._rows = Rows.joined([*held, rows.spread(lacking)] if lacking > 0 else held)
        y = self._rows.y
        is_wide = len(np.unique(y)) >= _MOST_CLASSES * len(schema.classes) if schema.classes else y.std() > _WIDE_RANGE
        self._is_typical = bool(is_wide)

    def metrics(self, weights: Tensors) -> dict[str, float]:
        """On the rows that the site holds out, if it has enough."""
        with self._lock:
            return {} if self._held_out is None else self._learner.metrics(weights, self._held_out)

    def judge_of(self, base: Tensors) -> Callable[[Tensors], View]:
        """For models that were trained from `base`."""
        before = self._scorer.response(base)

        def view_of(trained: Tensors) -> View:
            found = Findings(self._scorer.compare(before, self._scorer.response(trained)))
            if found.is_ruinous:
                return View.HARMFUL
            if not self._is_typical or found.has_learned:
                return View.PLAUSIBLE
            return View.HARMFUL if found.is_suspect else View.UNCONVINCING

        return view_of

    def objects_to(self, merged: Tensors, head: Tensors, first: Tensors) -> bool:
        """Whether a new version would be much worse than the head, and worse than the task began."""
        rise = _HARMFUL_RISE if self._is_typical else _RUINOUS_RISE
        loss = self._scorer.loss(merged)
        return loss > rise * max(0, self._scorer.loss(head)) and loss > max(ONE // 2, self._scorer.loss(first))

    def _evaluate(self, weights: Tensors, rows: Rows) -> tuple[Array, Array]:
        with self._lock, np.errstate(over="ignore", invalid="ignore"):
            return self._learner.evaluate(weights, rows)

    @cached_property
    def _learner(self) -> Learner:
        return self._new_learner()

    @cached_property
    def _scorer(self) -> ValidationScorer:
        return ValidationScorer(self._rows, self._evaluate)
