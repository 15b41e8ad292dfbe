"""How a node turns a step's weights into an update."""

import hashlib
from collections.abc import Callable
from typing import Protocol

from bgfl.data.rows import Rows
from bgfl.leader.session import Post
from bgfl.protocol.merging import change_between
from bgfl.protocol.messages import Place
from bgfl.protocol.privacy import update_cost
from bgfl.protocol.tensors import Tensors


class Trainer(Protocol):
    def train(self, base: Tensors, place: Place) -> Tensors:
        """The change that this node proposes to `base`."""


class LocalTrainer:
    def __init__(self, post: Post, rows: Rows) -> None:
        self.post, self.rows = post, rows
        self.learner = post.context.new_learner()
        self._fit = self._private_fit() if post.context.settings.privacy.guarantee else self.learner.train_in_place

    def train(self, base: Tensors, place: Place) -> Tensors:
        trained = self._fit(base, self.rows, step_seed(self.post, place))
        return change_between(self.learner.manifest, base, trained)

    def _private_fit(self) -> Callable[[Tensors, Rows, int], Tensors]:
        """It has no use for the step's seed, which is public."""
        from bgfl.learning.private import PrivateLearner

        settings = self.post.context.settings
        private = PrivateLearner(self.learner, self.learner.initial()[0], settings.privacy.clip)
        cost = update_cost(settings, len(self.rows))
        return lambda base, rows, _: private.train(base, rows, cost)


def step_seed(post: Post, place: Place) -> int:
    """Public, so it orders rows and nothing that must stay secret."""
    words = f"{post.context.settings.seed}/{post.seat.number}/{place.turn}/{place.step}"
    return int.from_bytes(hashlib.sha256(words.encode()).digest()[:7])
