"""A task's model: training it and scoring it, from weights that are passed in."""

import logging
import math
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from torch import nn

from bgfl.data.model_file import ModelError, run_model_file
from bgfl.data.rows import Rows, Stream
from bgfl.learning.flower import FlowerModel
from bgfl.learning.own_loop import OwnFunctions, OwnLoop, TrainingStep
from bgfl.learning.scores import further_scores, scores, two_logits
from bgfl.learning.screening_view import outputs_and_losses
from bgfl.learning.torch_model import TorchModel, best_device
from bgfl.protocol.errors import BgflError
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.tensors import Array, Tensors

__all__ = ["Blueprint", "Learner"]

log = logging.getLogger(__name__)

_CHECKED_ROWS, _USUAL_SHARE = 64, 0.9
_HIGH_LOSS, _HUGE_OUTPUT, _GROWTH = 3, 1000, 2
_HIGH_BUILT_IN_LOSS = 1.5
"""A task's own network gets more room, since young BatchNorm statistics can raise its loss for a while."""


class TrainingDivergedError(BgflError):
    """Others are told the name of the type alone."""


class Learner:
    """One thread at a time may use it; separate learners are independent.

    It keeps nothing between calls, except what a task's own loop or client keeps for itself.
    """

    def __init__(
        self, blueprint: Blueprint, *, seed: int = 0, frozen: Tensors | None = None, code: bytes | None = None
    ) -> None:
        self.blueprint, self._schema = blueprint, blueprint.data_schema
        self._functions = functions = run_model_file(code)
        if absent := [name for name in self._schema.own.functions if name not in functions]:
            raise ModelError(f"the model file has no '{absent[0]}', which the task calls")
        self._kept: dict[str, Any] = {}
        self._model: TorchModel | FlowerModel
        self._own: OwnLoop | None = None
        if "make_client" in self._schema.own.functions:
            self._model = self._own = FlowerModel(functions, blueprint)
        else:
            self._model = TorchModel(blueprint, functions, seed, frozen or {})
            if self._schema.own.functions:
                self._own = OwnFunctions(functions, self._model.module({}), self._model.state)
        self.manifest = self._model.manifest

    @property
    def network(self) -> TorchModel:
        if not isinstance(self._model, TorchModel):
            raise ModelError("this needs a PyTorch module, and a Flower client shows only its parameters")
        return self._model

    def initial(self) -> tuple[Tensors, Tensors]:
        """The moving and the frozen tensors that the seed gives. A Flower client needs rows, so its are zeros."""
        return self._model.initial() if isinstance(self._model, TorchModel) else (self._model.zeros(), {})

    def train(self, weights: Tensors, rows: Rows, seed: int, round: int = 1) -> Tensors:
        """The weights after one step. In the built-in loop, the same arguments give the same on the same CPU."""
        return {name: view.copy() for name, view in self.train_in_place(weights, rows, seed, round).items()}

    def train_in_place(
        self, weights: Tensors, rows: Rows, seed: int, round: int = 1, correction: Tensors | None = None
    ) -> Tensors:
        """The same with no copy, until the next call of any method. The built-in loop adds `correction` as it goes."""
        blueprint, training = self.blueprint, self.blueprint.training_in(round)
        nudges = self.network.nudges(weights | correction, training.batches_for(len(rows))) if correction else []
        self._model.load(weights)
        if self._own and self._schema.own.trains:
            number, parameters = min(round, blueprint.rounds), deepcopy(blueprint.parameters)
            step = TrainingStep(number, blueprint.rounds, best_device(), parameters, training, self._kept, seed)
            self._own.train(rows, step)
        else:
            self.network.train(rows, seed, training, nudges)
        return self._model.weights()

    def check_converging(self, base: Tensors, trained: Tensors, rows: Rows) -> None:
        """Raises TrainingDivergedError if training has wrecked the model for the very rows that it trained on."""
        check_finite(trained)
        if not len(some := rows.spread(_CHECKED_ROWS)):
            return
        loss, output = self._sizes(trained, some)
        high = _HIGH_BUILT_IN_LOSS if self._is_built_in else _HIGH_LOSS
        if loss <= high and output <= _HUGE_OUTPUT:
            return
        base_loss, base_output = self._sizes(base, some)
        if loss > max(high, _GROWTH * base_loss) or output > max(_HUGE_OUTPUT, _GROWTH * base_output):
            raise TrainingDivergedError(
                f"training diverged: the loss on its own rows went from {base_loss:.3g} to {loss:.3g}, and the "
                f"largest output from {base_output:.3g} to {output:.3g}. Lower the learning rate"
            )

    def outputs(self, weights: Tensors, x: Array | Stream) -> Array:
        """One logit for each class or label, or each standardised quantity, in a row for each example."""
        self._model.load(weights)
        return self.network.outputs(x)

    def evaluate(self, weights: Tensors, rows: Rows) -> tuple[Array, Array]:
        """For screening: outputs that go with `rows.y`, and each row's loss."""
        if not self._gives_outputs:
            return outputs_and_losses(lambda some: self._own_scores(weights, some)["loss"], rows, self._schema)
        outputs = self.outputs(weights, rows.x)
        losses = self.network.losses(outputs, rows.targets)
        if self._schema.targets:
            outputs = two_logits(outputs[:, 0]) if self._schema.kind == "multilabel" else outputs[:, :1]
        return outputs, losses

    def metrics(self, weights: Tensors, rows: Rows) -> dict[str, float]:
        """Those that can pick a version, and the loss."""
        if self._schema.own.evaluates:
            return self._own_scores(weights, rows)
        outputs = self.outputs(weights, rows.x)
        loss = float(self.network.losses(outputs, rows.targets).mean(dtype=np.float64))
        return scores(self._schema, outputs, rows.targets) | {"loss": loss}

    def report(self, weights: Tensors, rows: Rows) -> dict[str, float]:
        """For people: `metrics` and slower ones, such as ROC AUC, without those that the rows leave undefined."""
        found = self.metrics(weights, rows)
        if self._gives_outputs:
            further = further_scores(self._schema, self.outputs(weights, rows.x), rows.targets)
            found |= {name: value for name, value in further.items() if name not in found}
        return {name: value for name, value in found.items() if math.isfinite(value)}

    def module(self, weights: Tensors) -> nn.Module:
        """The network with these weights, in evaluation mode, until the next call of any method."""
        return self.network.module(weights)

    def own_predictions(self, weights: Tensors, given: Any) -> Any:
        assert self._own is not None
        self._model.load(weights)
        return self._own.predict(given)

    @property
    def _is_built_in(self) -> bool:
        return not self._functions.keys() - {"load_data"}

    @property
    def _gives_outputs(self) -> bool:
        """A task's own evaluation may put a quantity back into its units, unseen."""
        own = self._schema.own
        return own.takes_x and not (own.evaluates and own.as_given and self._schema.kind == "regression")

    def _own_scores(self, weights: Tensors, rows: Rows) -> dict[str, float]:
        """Weights that make the code raise score worst, or one poisoned update would stop whoever judges it."""
        assert self._own is not None
        unknown = dict.fromkeys(self._schema.own.first_scores, math.nan)
        self._model.load(weights)
        try:
            return unknown | self._own.evaluate(rows)
        except ModelError as error:
            with suppress(ModelError):
                self._model.load(self.initial()[0])
                if unknown and self._own.evaluate(rows):
                    log.warning("some weights cannot be scored: %s", error)
                    return unknown | {"loss": math.inf}
            raise

    def _sizes(self, weights: Tensors, rows: Rows) -> tuple[float, float]:
        """The loss, where about 1 is that of knowing nothing, and the largest output."""
        if self._gives_outputs:
            outputs, losses = self.evaluate(weights, rows)
            if self._is_built_in:  # unbalanced again, or one rare row might outweigh the rest
                usual = losses / np.take(self._schema.class_weights, rows.y) if self._schema.class_weights else losses
            else:
                usual = np.sort(losses)[: math.ceil(_USUAL_SHARE * len(losses))]
            sizes = usual.mean(), np.abs(outputs).max()
        else:
            sizes = self._own_scores(weights, rows)["loss"] / self._schema.scale_of("loss"), 0
        loss, output = np.nan_to_num(sizes, nan=np.inf, posinf=np.inf)
        return float(loss), float(output)


def check_finite(trained: Tensors) -> None:
    if not all(np.isfinite(tensor).all() for tensor in trained.values()):
        raise TrainingDivergedError("training diverged: some weights are no longer finite. Lower the learning rate")
