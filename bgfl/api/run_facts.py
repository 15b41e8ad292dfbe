"""What only the one who ran every node can know, for the run's report."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from bgfl.learning.findings import Baselines, Confusion
from bgfl.learning.scores import quantities
from bgfl.protocol.base import Record
from bgfl.protocol.schema import Schema
from bgfl.protocol.tensors import Array

__all__ = ["Baselines", "Confusion", "Residuals", "RunFacts", "tally_errors"]

MOST_CLASSES = 20
_RESIDUAL_BINS = (32, 17)  # an odd count, so that one row is centred on no error


class Residuals(Record):
    """Counted in bins, so that a report holds no row's target."""

    predicted: tuple[float, float] = Field(description="The least and the greatest prediction.")
    reach: float = Field(description="Residuals, actual less predicted, lie between minus this and this.")
    counts: list[list[int]] = Field(description="By prediction, and then by residual, both rising.")


class RunFacts(Record):
    task: int
    gas: int
    wire_bytes: Mapping[str, int]
    test: Mapping[str, float]
    attackers: Mapping[str, str] = Field(description="The kind of attack, by address.")
    errors: Confusion | Residuals | None = None
    baselines: Baselines | None = None


def tally_errors(schema: Schema, outputs: Array, y: Array) -> Confusion | Residuals | None:
    """From a model's outputs on encoded rows. Rows with no finite answer are left out; None if that is all."""
    if schema.targets:
        return None
    answered = np.isfinite(outputs).all(axis=1)
    if not answered.any():
        return None
    outputs, y = outputs[answered], y[answered]
    if schema.kind == "regression":
        return _residuals(quantities(schema, outputs).ravel(), quantities(schema, y).ravel())
    return _confusion(schema.classes, outputs.argmax(axis=1), y)


def _confusion(classes: tuple[str, ...], predicted: Array, actual: Array) -> Confusion:
    shown = np.sort(np.argsort(-np.bincount(actual, minlength=len(classes)), kind="stable")[:MOST_CLASSES])
    names: list[str | None] = [classes[index] for index in shown]
    if len(shown) < len(classes):
        names.append(None)
    places = np.full(len(classes), len(shown))
    places[shown] = range(len(shown))
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (places[actual], places[predicted]), 1)
    return Confusion(classes=names, counts=counts.tolist())


def _residuals(predicted: Array, actual: Array) -> Residuals:
    residuals = actual - predicted
    reach = float(np.abs(residuals).max()) or 1.0
    least, most = float(predicted.min()), float(predicted.max())
    span = (least, most) if least < most else (least - reach, most + reach)
    counts, *_ = np.histogram2d(predicted, residuals, _RESIDUAL_BINS, [span, (-reach, reach)])
    return Residuals(predicted=span, reach=reach, counts=counts.astype(int).tolist())
