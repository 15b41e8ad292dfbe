"""How a node turns a step's weights into an update."""

import hashlib
from typing import Protocol

from bgfl.leader.post import Post
from bgfl.learning.rows import Rows
from bgfl.protocol.merging import change_between
from bgfl.protocol.messages import Place
from bgfl.protocol.tensors import Tensors


class Trainer(Protocol):
    def train(self, base: Tensors, place: Place) -> Tensors:
        """The change that this node proposes to `base`."""


class LocalTrainer:
    def __init__(self, post: Post, rows: Rows) -> None:
        self.post, self.rows = post, rows
        self.learner = post.context.new_learner()

    def train(self, base: Tensors, place: Place) -> Tensors:
        trained = self.learner.train(base, self.rows, step_seed(self.post, place))
        return change_between(self.learner.manifest, base, trained)


def step_seed(post: Post, place: Place) -> int:
    """Public, so it orders rows and nothing that must stay secret."""
    words = f"{post.context.settings.seed}/{post.seat.number}/{place.turn}/{place.step}"
    return int.from_bytes(hashlib.sha256(words.encode()).digest()[:7])
