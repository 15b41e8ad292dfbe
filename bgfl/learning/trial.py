"""A short trial of a task's own model, so that a broken one fails at the publisher and not at every node."""

import numpy as np

from bgfl.data.model_file import ModelError
from bgfl.data.rows import Rows
from bgfl.learning.learner import Learner
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.tensors import Tensors

_ROWS = 5


def try_model(blueprint: Blueprint, code: bytes, weights: Tensors, frozen: Tensors, rows: Rows) -> None:
    """Build the model as a node would, then score and train it on a few rows. Raises ModelError."""
    brief = blueprint.training.model_copy(update={"epochs": 1, "min_batches": 0})
    learner = Learner(blueprint.model_copy(update={"training": brief}), frozen=frozen, code=code)
    _check(learner, weights, "as first built")
    some = rows.take(np.linspace(0, len(rows) - 1, _ROWS).round())
    outputs, losses = learner.evaluate(weights, some)
    if not np.isfinite(outputs).all() or not np.isfinite(losses).all():
        raise ModelError("the model's outputs or its loss are not finite before any training")
    if not np.allclose(outputs, learner.outputs(weights, some.x), atol=1e-5):
        raise ModelError(
            "the model gives other outputs for the same rows each time, so no node could check another's scores. "
            "Draw random numbers only while self.training is true."
        )
    learner.outputs(weights, some.x[:1])
    trained = learner.train(weights, some, seed=0)
    _check(learner, trained, "after one batch of training")
    parameters = [name for name, spec in learner.manifest.tensors.items() if spec.role == "parameter"]
    if all(np.array_equal(weights[name], trained[name]) for name in parameters):
        raise ModelError("training does not change the model: no gradient of the loss reaches its parameters")


def _check(learner: Learner, weights: Tensors, when: str) -> None:
    try:
        learner.manifest.check(weights)
    except ProtocolError as error:
        raise ModelError(f"the model cannot be shared {when}: {error}") from None
