"""How a node turns a step's weights into an update."""

import hashlib
from collections.abc import Callable
from typing import Protocol

from bgfl.data.rows import Rows
from bgfl.leader.session import TaskSession
from bgfl.learning.acceleration import Acceleration
from bgfl.learning.learner import check_finite
from bgfl.learning.recipes import suited_to_site
from bgfl.protocol.limits import MIB
from bgfl.protocol.merging import change_between
from bgfl.protocol.messages import StepId
from bgfl.protocol.privacy import update_cost
from bgfl.protocol.task import Specification
from bgfl.protocol.tensors import Tensors

_LARGEST_ACCELERATED = 128 * MIB
"""Acceleration holds up to five more copies of the model."""


class Trainer(Protocol):
    def train(self, base: Tensors, place: StepId) -> Tensors:
        """The change that this node proposes to `base`."""


class LocalTrainer:
    def __init__(self, session: TaskSession, rows: Rows) -> None:
        self.session, self.rows = session, rows
        self.learner = session.context.new_learner()
        self._private = self._private_fit() if session.context.settings.privacy.guarantee else None
        if not self._private:  # no noise would cover a choice that rests on the rows
            self.learner.blueprint = suited_to_site(self.learner.blueprint, rows)
        self._acceleration = _acceleration_for(session.context.specification, rows)

    def train(self, base: Tensors, place: StepId) -> Tensors:
        learner, number = self.learner, round_of(self.session)
        if self._private:
            return change_between(learner.manifest, base, self._private(base, number))
        acceleration, task = self._acceleration, self.session.task
        groups = max(1, sum(group.live for group in task.groups.values()))
        undoings = sum(bool(dispute.undone) for dispute in task.disputes)
        start, correction = acceleration.start(base, place, groups, undoings) if acceleration else (base, None)
        trained = learner.train_in_place(start, self.rows, step_seed(self.session, place), number, correction)
        change = change_between(learner.manifest, start, trained)
        learner.check_converging(start, trained, self.rows)
        if acceleration:
            acceleration.finish(change)
        return change

    def _private_fit(self) -> Callable[[Tensors, int], Tensors]:
        """It has no use for the step's seed, which is public, and checks nothing that the noise does not cover."""
        from bgfl.learning.private import PrivateLearner

        settings = self.session.context.settings
        private = PrivateLearner(self.learner, self.learner.initial()[0], settings.privacy.clip)
        cost = update_cost(settings, self.rows.claimed)

        def fit(base: Tensors, number: int) -> Tensors:
            check_finite(trained := private.train(base, self.rows, cost, number))
            return trained

        return fit


def _acceleration_for(specification: Specification, rows: Rows) -> Acceleration | None:
    """Not by default for a Flower client, whose arrays may be variances or counts. One batch cannot drift."""
    settings, manifest, own = specification.settings, specification.manifest, specification.data_schema.own
    suits = settings.suits_acceleration and "make_client" not in own.functions
    if not (
        suits and manifest.moving_bytes <= _LARGEST_ACCELERATED if settings.accelerate is None else settings.accelerate
    ):
        return None
    return Acceleration(manifest, corrects=not own.trains and settings.training.batches_for(len(rows)) > 1)


def round_of(session: TaskSession) -> int:
    """The one under way, counted from 1."""
    return session.task.round + 1


def step_seed(session: TaskSession, place: StepId) -> int:
    """Public, so it orders rows and nothing that must stay secret."""
    words = f"{session.context.settings.seed}/{session.seat.number}/{place.turn}/{place.step}"
    return int.from_bytes(hashlib.sha256(words.encode()).digest()[:7])
