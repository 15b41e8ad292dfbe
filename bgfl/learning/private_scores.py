"""Scores by the Gaussian mechanism: from a few noised sums, to which one row adds a length of 1 at most."""

import numpy as np
import torch

from bgfl.data.rows import Rows
from bgfl.learning.learner import Learner
from bgfl.learning.private import noised
from bgfl.protocol.learning_settings import Metric
from bgfl.protocol.schema import Schema
from bgfl.protocol.tensors import Array, Tensors

LARGEST_ERROR = 2
"""In standard deviations of the target. A larger one counts as this."""


def private_score(learner: Learner, weights: Tensors, rows: Rows, metric: Metric, noise: float) -> float:
    schema = learner.blueprint.data_schema
    outputs = learner.outputs(weights, rows.x) if len(rows) else np.zeros((0, schema.outputs))
    sums = bounded_sums(schema, metric, outputs, rows.targets)
    return score_from(schema, metric, noised(torch.from_numpy(sums), noise).numpy())


def bounded_sums(schema: Schema, metric: Metric, outputs: Array, y: Array) -> Array:
    """A pair for each target or class, such as its hits and its misses."""
    y = y.reshape(len(outputs), len(schema.all_targets))
    if schema.kind == "regression":
        errors = np.nan_to_num(np.abs(outputs - y) / LARGEST_ERROR, nan=1).clip(max=1) ** (1 if metric == "mae" else 2)
        pairs = np.column_stack([errors.sum(axis=0), (1 - errors).sum(axis=0)])
    else:
        predicted = outputs > 0 if schema.targets else outputs.argmax(axis=1, keepdims=True)
        classes = np.arange(len(schema.classes) or 2)
        actual, claimed = y[..., None] == classes, predicted[..., None] == classes
        missed = actual != claimed if metric == "f1" else actual & ~claimed
        pairs = np.stack([(actual & claimed).sum(axis=0), missed.sum(axis=0)], axis=-1)
        pairs = pairs.sum(axis=1) if metric == "accuracy" else pairs
    return np.asarray(pairs / _reach(schema, metric), np.float64)


def score_from(schema: Schema, metric: Metric, sums: Array) -> float:
    first, second = np.moveaxis(sums.clip(min=1e-9), -1, 0)
    shares = 2 * first / (2 * first + second) if metric == "f1" else first / (first + second)
    if schema.kind == "regression":
        scales = np.array([target.scale for target in schema.all_targets])
        errors = LARGEST_ERROR * (shares if metric == "mae" else np.sqrt(shares))
        return float(np.mean(1 - errors**2 if metric == "r2" else errors * scales))
    if metric == "f1" and shares.shape[1] == 2:
        return float(shares[:, 1 if schema.targets else first[0].argmin()].mean())
    return float(shares.mean())


def _reach(schema: Schema, metric: Metric) -> float:
    """The length that one row can add. For F1, a mistake counts against two classes."""
    return float(np.sqrt(len(schema.all_targets) * (2 if metric == "f1" else 1)))
