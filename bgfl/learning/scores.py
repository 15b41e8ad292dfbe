"""A model's outputs in the user's terms, and their scores."""

import numpy as np

from bgfl.protocol.schema import Schema
from bgfl.protocol.tensors import Array


def probabilities(outputs: Array) -> Array:
    powers: Array = np.exp(outputs.astype(np.float64) - outputs.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def logit_shift(schema: Schema) -> Array:
    """What balancing added to each logit. The predicted class keeps it, and the probabilities do not."""
    return np.log(schema.class_weights if schema.calibrates else np.ones(schema.outputs), dtype=np.float32)


def two_logits(logits: Array) -> Array:
    """Those of no and of yes, from that of a label."""
    return np.column_stack([np.zeros_like(logits), logits])


def quantities(schema: Schema, standardised: Array) -> Array:
    """A column for each target."""
    means, scales = np.array([(target.mean, target.scale) for target in schema.all_targets]).T
    values: Array = standardised.reshape(len(standardised), -1) * scales + means
    return values


def answers(schema: Schema, outputs: Array) -> dict[str, Array]:
    """The columns that `predict` gives."""
    if schema.kind == "regression":
        names = [f"prediction_{target.name}" for target in schema.targets] or ["prediction"]
        return dict(zip(names, quantities(schema, outputs).T, strict=True))
    if schema.kind == "classification":
        chances = probabilities(outputs - logit_shift(schema))
        shares = {f"probability_{name}": each for name, each in zip(schema.classes, chances.T, strict=True)}
        return {"prediction": np.array(schema.classes, object)[outputs.argmax(axis=1)], **shares}
    columns = {}
    for target, logits in zip(schema.targets, outputs.T, strict=True):
        columns[f"prediction_{target.name}"] = np.array(target.classes, object)[(logits > 0).astype(int)]
        columns[f"probability_{target.name}"] = probabilities(two_logits(logits))[:, 1]
    return columns


def scores(schema: Schema, outputs: Array, y: Array) -> dict[str, float]:
    """Those that can pick a version. Of several targets, each is the mean of theirs."""
    each = _of_each_target(schema, outputs, y)
    return {name: float(np.mean([target[name] for target in each])) for name in each[0]}


def further_scores(schema: Schema, outputs: Array, y: Array) -> dict[str, float]:
    """Those of each class or target, and those of the ranking. One that the rows leave undefined is NaN."""
    if schema.kind == "regression":
        each = zip(schema.targets, _of_each_target(schema, outputs, y), strict=False)
        return {f"{name}_{target.name}": value for target, found in each for name, value in found.items()}
    if schema.kind == "classification":
        names, classes = schema.classes, np.arange(len(schema.classes))
        actual, claimed, ranks = (
            y[:, None] == classes,
            outputs.argmax(axis=1)[:, None] == classes,
            probabilities(outputs),
        )
    else:
        names, actual, claimed, ranks = tuple(target.name for target in schema.targets), y > 0.5, outputs > 0, outputs
    counted = [_rarer(actual.sum(axis=0))] if len(schema.classes) == 2 else range(len(names))
    counted = [index for index in counted if 0 < actual[:, index].sum() < len(y) and np.isfinite(ranks).all()]
    found = {
        name: float(np.mean([measure(actual[:, index], ranks[:, index]) for index in counted])) if counted else np.nan
        for name, measure in (("roc_auc", roc_auc), ("average_precision", average_precision))
    }
    for name, hits, claims, rows in zip(names, (actual & claimed).sum(0), claimed.sum(0), actual.sum(0), strict=True):
        found[f"precision_{name}"] = float(hits / max(claims, 1)) if claims or rows else np.nan
        found[f"recall_{name}"] = float(hits / rows) if rows else np.nan
    return found


def roc_auc(actual: Array, ranks: Array) -> float:
    """As scikit-learn has it, which takes longer to import than most commands take to run."""
    hits, misses = _above_each_threshold(actual, ranks)
    return float(np.trapezoid(np.r_[0, hits] / hits[-1], np.r_[0, misses] / misses[-1]))


def average_precision(actual: Array, ranks: Array) -> float:
    hits, misses = _above_each_threshold(actual, ranks)
    return float(np.diff(hits, prepend=0) @ (hits / (hits + misses)) / hits[-1])


def _above_each_threshold(actual: Array, ranks: Array) -> tuple[Array, Array]:
    """How many positive and how many negative rows rank at or above each distinct rank, from the highest."""
    levels = np.unique(-ranks, return_inverse=True)[1]
    return np.bincount(levels, actual).cumsum(), np.bincount(levels, ~actual).cumsum()


def _of_each_target(schema: Schema, outputs: Array, y: Array) -> list[dict[str, float]]:
    if schema.kind == "regression":
        return list(map(_regression_scores, quantities(schema, outputs).T, quantities(schema, y).T, strict=True))
    if schema.kind == "classification":
        return [_classification_scores(outputs, y)]
    pairs = zip(outputs.T, y.astype(np.int64).T, strict=True)
    return [_classification_scores(two_logits(logits), labels, positive=1) for logits, labels in pairs]


def _rarer(counts: Array) -> int:
    return int(counts[1] <= counts[0])


def _classification_scores(outputs: Array, y: Array, positive: int | None = None) -> dict[str, float]:
    """F1 is that of the positive or the rarer class if there are two, and otherwise the mean over the classes."""
    predicted, classes = outputs.argmax(axis=1), outputs.shape[1]
    hits = np.bincount(y[(predicted == y) & np.isfinite(outputs).all(axis=1)], minlength=classes)
    actual, claimed = np.bincount(y, minlength=classes), np.bincount(predicted, minlength=classes)
    f1 = 2 * hits / np.maximum(actual + claimed, 1)
    return {
        "accuracy": float(hits.sum() / len(y)),
        "balanced_accuracy": float((hits[actual > 0] / actual[actual > 0]).mean()),
        "f1": float(f1[positive or _rarer(actual)] if classes == 2 else f1[actual + claimed > 0].mean()),
    }


def _regression_scores(predicted: Array, actual: Array) -> dict[str, float]:
    errors = np.nan_to_num(np.abs(predicted - actual), nan=np.inf, posinf=np.inf)
    squared, variance = float((errors**2).mean()), float(actual.var())
    return {"rmse": squared**0.5, "mae": float(errors.mean()), "r2": 1 - squared / variance if variance else 0.0}
