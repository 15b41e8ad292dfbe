"""Training on one set of rows, with no federation, to set beside a task's result."""

from collections.abc import Iterator

from bgfl.data.rows import Rows
from bgfl.learning.learner import Learner
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Tensors


def steps_alone(
    learner: Learner, weights: Tensors, rows: Rows, settings: TaskSettings, rounds: int
) -> Iterator[Tensors]:
    """The weights after each of as many steps as a node of the task takes."""
    for step in range(rounds * settings.step.count):
        weights = learner.train(weights, rows, seed=(settings.seed << 24) + step, round=1 + step // settings.step.count)
        yield weights
