"""How a node turns a step's weights into an update."""

import hashlib
from collections.abc import Callable
from typing import Protocol

from bgfl.data.rows import Rows
from bgfl.leader.session import TaskSession
from bgfl.protocol.merging import change_between
from bgfl.protocol.messages import StepId
from bgfl.protocol.privacy import update_cost
from bgfl.protocol.tensors import Tensors


class Trainer(Protocol):
    def train(self, base: Tensors, place: StepId) -> Tensors:
        """The change that this node proposes to `base`."""


class LocalTrainer:
    def __init__(self, session: TaskSession, rows: Rows) -> None:
        self.session, self.rows = session, rows
        self.learner = session.context.new_learner()
        self._fit = self._private_fit() if session.context.settings.privacy.guarantee else self.learner.train_in_place

    def train(self, base: Tensors, place: StepId) -> Tensors:
        trained = self._fit(base, self.rows, step_seed(self.session, place))
        return change_between(self.learner.manifest, base, trained)

    def _private_fit(self) -> Callable[[Tensors, Rows, int], Tensors]:
        """It has no use for the step's seed, which is public."""
        from bgfl.learning.private import PrivateLearner

        settings = self.session.context.settings
        private = PrivateLearner(self.learner, self.learner.initial()[0], settings.privacy.clip)
        cost = update_cost(settings, len(self.rows))
        return lambda base, rows, _: private.train(base, rows, cost)


def step_seed(session: TaskSession, place: StepId) -> int:
    """Public, so it orders rows and nothing that must stay secret."""
    words = f"{session.context.settings.seed}/{session.seat.number}/{place.turn}/{place.step}"
    return int.from_bytes(hashlib.sha256(words.encode()).digest()[:7])
