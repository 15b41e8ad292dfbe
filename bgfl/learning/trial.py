"""A short trial of a task's own code, so that what is broken fails at the publisher and not at every node."""

import math
from typing import Any

import numpy as np
import torch

from bgfl.data.model_file import ModelError
from bgfl.data.rows import Rows
from bgfl.learning.learner import Learner
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.schema import Blueprint, OwnCode
from bgfl.protocol.tensors import Tensors

_ROWS, _ROWS_FOR_OWN_LOOP = 5, 64


def try_model(blueprint: Blueprint, code: bytes, weights: Tensors, frozen: Tensors, rows: Rows) -> None:
    """Build the model as a node would, then score and train it on a few rows. Raises ModelError."""
    own = blueprint.data_schema.own
    brief = blueprint.training.model_copy(update={"epochs": 1, "min_batches": 0})
    learner = Learner(blueprint.model_copy(update={"training": brief}), frozen=frozen, code=code)
    _check(learner, weights, "as first built")
    if own.takes_x:
        _try_outputs(learner, weights, rows.spread(_ROWS))
    elif not own.trains:
        learner.outputs(weights, rows.spread(_ROWS).x)
    # A loop of its own may drop a last short batch, or begin at a learning rate of zero.
    attempts = [(_ROWS_FOR_OWN_LOOP, 1), (len(rows), 1 + blueprint.rounds // 2)] if own.trains else [(_ROWS, 1)]
    parameters = [name for name, spec in learner.manifest.tensors.items() if spec.role == "parameter"]
    for count, number in attempts:
        trained = learner.train(weights, rows.spread(count), seed=0, round=number)
        _check(learner, trained, "after a step of training" if own.trains else "after one batch of training")
        if not all(np.array_equal(weights[name], trained[name]) for name in parameters):
            return
    cause = f"on {len(rows)} validation rows; it must train in place" if own.trains else "no gradient reaches it"
    raise ModelError(f"training does not change the model: {cause}")


def study_evaluation(learner: Learner, weights: Tensors, rows: Rows) -> OwnCode:
    """What the code's own evaluation gives and can take. `weights` have learned nothing yet."""
    schema, some = learner.blueprint.data_schema, rows.spread(_ROWS_FOR_OWN_LOOP)
    scores = learner.metrics(weights, some)
    if not math.isfinite(scores["loss"]):
        raise ModelError("the model's loss is not finite before any training")
    if not math.isclose(scores["loss"], learner.metrics(weights, some)["loss"], rel_tol=1e-5):
        raise ModelError(
            "evaluate gives another loss for the same rows each time, so no node could check another's scores. "
            "Draw no random numbers in it, and average over rows rather than over shuffled batches."
        )
    is_client = "make_client" in schema.own.functions
    found = {
        "first_scores": {name: value if math.isfinite(value) else 0.0 for name, value in scores.items()},
        "takes_x": schema.kind != "custom" and _feeds_x(learner, weights, some),
        "scores_one_class": not is_client and _scores_one_class(learner, weights, rows),
    }
    return OwnCode.from_user(schema.own.model_dump() | found, "the names of the model file's metrics")


def _feeds_x(learner: Learner, weights: Tensors, rows: Rows) -> bool:
    """Whether `evaluate` gives the module just the x that BGFL would, and the module answers in the usual shape."""
    fed: list[tuple[Any, ...]] = []
    with learner.module(weights).register_forward_pre_hook(lambda _, inputs: fed.append(inputs)):
        learner.metrics(weights, rows)
    if not fed or not all(len(inputs) == 1 and isinstance(inputs[0], torch.Tensor) for inputs in fed):
        return False
    theirs, ours = torch.cat([inputs[0].flatten().float().cpu() for inputs in fed]).numpy(), np.ravel(rows.x)
    if theirs.shape != ours.shape or not np.allclose(np.sort(theirs), np.sort(ours), rtol=1e-4):
        return False
    try:
        learner.outputs(weights, rows.x)
    except ModelError:
        return False
    return True


def _scores_one_class(learner: Learner, weights: Tensors, rows: Rows) -> bool:
    """Even a single row of it, since a class may be that rare."""
    try:
        return math.isfinite(learner.metrics(weights, rows.take([0]))["loss"])
    except ModelError:
        return False


def _try_outputs(learner: Learner, weights: Tensors, rows: Rows) -> None:
    outputs = learner.outputs(weights, rows.x)
    if not np.isfinite(outputs).all() or not np.isfinite(learner.evaluate(weights, rows)[1]).all():
        raise ModelError("the model's outputs or its loss are not finite before any training")
    if not np.allclose(outputs, learner.outputs(weights, rows.x), atol=1e-5):
        raise ModelError(
            "the model gives other outputs for the same rows each time, so no node could check another's scores. "
            "Draw random numbers only while self.training is true."
        )
    learner.outputs(weights, rows.x[:1])


def _check(learner: Learner, weights: Tensors, when: str) -> None:
    try:
        learner.manifest.check(weights)
    except ProtocolError as error:
        raise ModelError(f"the model cannot be shared {when}: {error}") from None
