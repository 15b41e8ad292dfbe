"""The model that a task starts from."""

from dataclasses import dataclass

from bgfl.learning.learner import Learner
from bgfl.learning.rows import Rows
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.tensors import Tensors


@dataclass(frozen=True)
class Start:
    learner: Learner
    weights: Tensors
    frozen: Tensors
    code: bytes | None


def prepare_model(blueprint: Blueprint, seed: int, validation: Rows) -> Start:
    learner = Learner(blueprint, seed=seed)
    return Start(learner, *learner.initial(), code=None)
