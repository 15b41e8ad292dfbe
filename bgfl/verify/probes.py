"""Takes the readings that screening asks for. Leaders, voters and auditors all measure with this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bgfl.data.rows import Rows
from bgfl.learning.scores import probabilities
from bgfl.protocol.merging import ONE, Changes, apply_change
from bgfl.protocol.screening.measures import parameters_of, size_of
from bgfl.protocol.screening.readings import CHANCE, Blend, Probe, Reading, Size, Solo, SoloReading
from bgfl.protocol.tensors import Array, Tensors

BLEND_ROWS = 1000
SOLO_ROWS = 250
MAX_ROW_LOSS = 1000.0
MAX_OUTPUT = 1e6
_QUANTITY_STRATA = 10
_MOST_DIMENSIONS = 9
_FAINT = 1e-4
_NARROW = 0.1
_JOLT = 2.0**-20
"""Sixteen times what rounding does to a weight."""
STEADY = 2e-4
"""A model with no more tremor than this gives every machine the same readings, within their tolerance."""
_WORST_LOSS = round(MAX_ROW_LOSS * ONE)

Evaluate = Callable[[Tensors, Rows], tuple[Array, Array]]
"""A model's outputs for some rows, and each row's loss."""


@dataclass(frozen=True)
class Sample:
    """Validation rows, with two weightings that each sum to 1."""

    rows: Rows
    shares: Array
    """How much of the validation set each row stands for."""
    even_shares: Array
    """The same, if every class were as common as any other."""

    @classmethod
    def of(cls, validation: Rows, limit: int) -> Sample:
        """About `limit` rows, and one of each class at least. Rare classes get more than their part."""
        order = np.argsort(validation.y, kind="stable")
        if _are_classes(validation.y):
            strata = np.split(order, np.flatnonzero(np.diff(validation.y[order])) + 1)
        else:
            strata = np.array_split(order, min(_QUANTITY_STRATA, len(order)))
        sizes = np.array([len(stratum) for stratum in strata])
        counts = _quotas(sizes, limit)
        picked = [
            stratum[(2 * np.arange(count) + 1) * len(stratum) // (2 * count)]
            for stratum, count in zip(strata, counts, strict=True)
        ]
        shares, even_shares = sizes / counts / len(order), 1 / counts / len(strata)
        return cls(validation.take(np.concatenate(picked)), shares.repeat(counts), even_shares.repeat(counts))


class Response(NamedTuple):
    """A model's outputs and losses on the rows of a solo probe."""

    outputs: Array
    losses: Array


class ValidationScorer:
    """Measures whole models on a task's validation rows."""

    def __init__(self, validation: Rows, evaluate: Evaluate) -> None:
        self._evaluate = evaluate
        self._blend, self._solo = Sample.of(validation, BLEND_ROWS), Sample.of(validation, SOLO_ROWS)

    def loss(self, model: Tensors) -> int:
        return _millionths(self._blend.shares @ _bounded(self._evaluate(model, self._blend.rows)[1]))

    def response(self, model: Tensors) -> Response:
        outputs, losses = self._evaluate(model, self._solo.rows)
        finite = np.nan_to_num(outputs.astype(np.float64)).clip(-MAX_OUTPUT, MAX_OUTPUT)
        return Response(finite.reshape(len(losses), -1), _bounded(losses))

    def compare(self, base: Response, trained: Response) -> SoloReading:
        """Looks chiefly at the classes that the trained model favours or moves most, since a site may hold few."""
        change, shares = trained.outputs - base.outputs, self._solo.even_shares
        favoured = shares @ probabilities(trained.outputs)
        moved = np.square(_contrasts(shares @ change)) + _FAINT
        # Chance correlations shrink as there are more classes to follow.
        unit = CHANCE * np.sqrt(np.clip(len(moved) - 1, 1, _MOST_DIMENSIONS))
        focus = unit * (favoured + moved / moved.sum()) / 2
        # What is faint beside the outputs could be rounding, on which two machines would disagree.
        floor = _FAINT * (1 + shares @ (np.square(base.outputs) + np.square(trained.outputs)).mean(axis=1) / 10)
        return SoloReading(
            base_loss=_millionths(self._solo.shares @ base.losses),
            loss=_millionths(self._solo.shares @ trained.losses),
            base_skill=round(focus @ self._correlations(base.outputs, floor)),
            skill=round(focus @ self._correlations(trained.outputs, floor)),
            lesson=round(focus @ self._correlations(change, floor)),
            own_gain=self._own_gain(base, trained, favoured),
        )

    def tremor(self, model: Tensors) -> float:
        """How far outputs move when weights are jolted. Large weights that cancel leave outputs of pure rounding."""
        random = np.random.default_rng(0)
        jolted = {
            name: np.asarray(tensor * (1 + _JOLT * (2 * random.integers(2, size=tensor.shape) - 1)), tensor.dtype)
            for name, tensor in sorted(model.items())
            if tensor.dtype.kind == "f"
        }
        before, after = (_contrasts(self.response(each).outputs) for each in (model, model | jolted))
        return float((np.abs(after - before) / (1 + np.abs(before))).max())

    def _own_gain(self, base: Response, trained: Response, favoured: Array) -> int:
        """The gain on rows like the node's own, judging by what its model predicts."""
        y = self._solo.rows.y
        if _are_classes(y):
            likeness = favoured[y]
        else:
            likeness = np.exp(-np.square(y - trained.outputs.mean()) / (2 * trained.outputs.var() + _NARROW))
        shares = self._solo.even_shares * (likeness**3 + _FAINT**2)
        before, after = (shares @ response.losses / shares.sum() for response in (base, trained))
        return round(float(1000 * (before - after) / (abs(before) + abs(after) + _FAINT)))

    def _correlations(self, outputs: Array, floor: float) -> Array:
        """Of each output with its target. A bias towards some classes, all that skewed labels need, leaves it alone."""
        shares, y = self._solo.even_shares, self._solo.rows.y
        targets = y[:, None] == np.arange(outputs.shape[1]) if _are_classes(y) else y[:, None]
        outputs, targets = _contrasts(outputs - shares @ outputs), targets - shares @ targets
        spreads = (shares @ np.square(outputs) + floor) * (shares @ np.square(targets) + _FAINT**2)
        correlations: Array = shares @ (outputs * targets) / np.sqrt(spreads)
        return correlations


@dataclass
class Prober:
    """Measures one step's probes, holding one member's change at a time. Members trained from `base`."""

    scorer: ValidationScorer
    base: Tensors
    head: Tensors
    changes: Changes
    others_weight: int

    def measure(self, probe: Probe) -> Reading:
        if isinstance(probe, Size):
            return probe.seat, size_of(parameters_of(self.changes.manifest, self.changes.load(probe.seat)))
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(probe, Solo):
                return tuple(self.scorer.compare(self._base_response, self.scorer.response(self._model(probe))))
            return (self.scorer.loss(self._model(probe)),)

    def tremor(self, probe: Probe) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return 0 if isinstance(probe, Size) else self.scorer.tremor(self._model(probe))

    def _model(self, probe: Solo | Blend) -> Tensors:
        if isinstance(probe, Solo):
            return apply_change(self.changes.manifest, self.base, self.changes.load(probe.seat))
        return self._blended(dict(probe.weights))

    def _blended(self, weights: dict[int, int]) -> Tensors:
        if not (total := sum(weights.values())):
            return self.head
        alpha = ONE * total // (total + self.others_weight)
        return apply_change(self.changes.manifest, self.head, self.changes.average(weights), alpha)

    @cached_property
    def _base_response(self) -> Response:
        return self.scorer.response(self.base)


def unsteady_reading(probe: Probe) -> Reading:
    """Stands for the reading of a model that has too much tremor. It is as bad as one can be."""
    return tuple(SoloReading(0, _WORST_LOSS, 0, 0, 0, 0)) if isinstance(probe, Solo) else (_WORST_LOSS,)


def agrees(recorded: Reading, measured: Reading) -> bool:
    """Whether two readings differ by no more than two machines' rounding can explain."""
    return len(recorded) == len(measured) and all(
        abs(theirs - ours) <= 2 + abs(ours) // 10_000 for theirs, ours in zip(recorded, measured, strict=True)
    )


def _quotas(sizes: Array, limit: int) -> Array:
    """Half of the rows are dealt out equally, and the rest in proportion to what each stratum has left."""
    if sizes.sum() <= limit:
        return sizes
    equal = np.minimum(sizes, max(1, limit // (2 * len(sizes))))
    left = sizes - equal
    quotas: Array = equal + left * max(0, limit - equal.sum()) // max(1, left.sum())
    return quotas


def _bounded(losses: Array) -> Array:
    bounded: Array = np.fmin(losses.astype(np.float64), MAX_ROW_LOSS).clip(min=-MAX_ROW_LOSS)
    return bounded


def _millionths(loss: Array) -> int:
    return round(float(loss) * ONE)


def _contrasts(outputs: Array) -> Array:
    """Logits mean nothing but their differences. A quantity is left as it is."""
    return outputs - outputs.mean(axis=-1, keepdims=True) if outputs.shape[-1] > 1 else outputs


def _are_classes(targets: Array) -> bool:
    return targets.dtype.kind != "f"
