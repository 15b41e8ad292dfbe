"""A model's outputs in the user's terms, and their scores."""

import numpy as np

from bgfl.protocol.schema import Schema
from bgfl.protocol.tensors import Array


def probabilities(outputs: Array) -> Array:
    powers: Array = np.exp(outputs.astype(np.float64) - outputs.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def quantities(schema: Schema, standardised: Array) -> Array:
    return standardised.reshape(-1).astype(np.float64) * schema.target_scale + schema.target_mean


def scores(schema: Schema, outputs: Array, y: Array) -> dict[str, float]:
    if schema.kind == "regression":
        return _regression_scores(quantities(schema, outputs), quantities(schema, y))
    return _classification_scores(outputs, y, len(schema.classes))


def _classification_scores(outputs: Array, y: Array, classes: int) -> dict[str, float]:
    """F1 is that of the rarer class if there are two, and otherwise the mean over the classes."""
    predicted = outputs.argmax(axis=1)
    hits = np.bincount(y[(predicted == y) & np.isfinite(outputs).all(axis=1)], minlength=classes)
    actual, claimed = np.bincount(y, minlength=classes), np.bincount(predicted, minlength=classes)
    f1 = 2 * hits / np.maximum(actual + claimed, 1)
    return {
        "accuracy": float(hits.sum() / len(y)),
        "balanced_accuracy": float((hits[actual > 0] / actual[actual > 0]).mean()),
        "f1": float(f1[int(actual[1] <= actual[0])] if classes == 2 else f1[actual + claimed > 0].mean()),
    }


def _regression_scores(predicted: Array, actual: Array) -> dict[str, float]:
    errors = np.nan_to_num(np.abs(predicted - actual), nan=np.inf, posinf=np.inf)
    squared, variance = float((errors**2).mean()), float(actual.var())
    return {"rmse": squared**0.5, "mae": float(errors.mean()), "r2": 1 - squared / variance if variance else 0.0}
