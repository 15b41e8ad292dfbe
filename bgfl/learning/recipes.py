"""Training settings that suit the data, for those that the user left open."""

import numpy as np

from bgfl.data.rows import Rows
from bgfl.learning.models import is_table_mlp
from bgfl.protocol.learning_settings import TrainingSettings
from bgfl.protocol.schema import Blueprint, Schema

_FOR_TABLES = {
    "epochs": 4,
    "batch_size": 64,
    "min_batches": 16,
    "learning_rate": 0.004,
    "warm_up": 8,
}
_DECAY = {"optimizer": "adamw", "weight_decay": 0.5}
"""Adam's own L2 penalty erases whatever a site's rows do not use, such as the classes that it lacks."""
_SKEWED_RATE, _SKEWED_RATE_ON_TABLES = 0.1, 0.05
_SKEWED_MAX_NORM = 5.0
_LACKING_SHARE, _LEAST_MISSED_ROWS = 0.25, 5
"""With a tenth, a site that was barely above it kept Adam, and swung against those that did not."""


def suited_training(blueprint: Blueprint) -> TrainingSettings:
    """For a built-in network. The mlp on a table has a recipe of its own, made for Adam."""
    training, schema, is_table = blueprint.training, blueprint.data_schema, is_table_mlp(blueprint)
    given = training.model_fields_set
    if training.optimizer == "sgd":
        return training
    settled = given | ({"min_batches"} if "epochs" in given else set())
    is_adam = training.optimizer == "adam" and given & _DECAY.keys()
    recipe = {} if not is_table else _FOR_TABLES if is_adam else _FOR_TABLES | _DECAY
    # With balancing turned off, nobody knows a rare class from one that a site lacks. SGD's rate needs scaled inputs.
    if schema.classes and schema.data.balance and schema.data.scale and not given & {"learning_rate", *_DECAY}:
        recipe = recipe | {"skewed_rate": _SKEWED_RATE_ON_TABLES if is_table else _SKEWED_RATE}
    return training.model_copy(update={name: value for name, value in recipe.items() if name not in settled})


def suited_to_site(blueprint: Blueprint, rows: Rows) -> Blueprint:
    """Adam takes steps of one length however little there is to learn, and sites that lack classes erase each other's.

    The steps of SGD follow the gradient, so the site whose classes suffer most is heard most.
    """
    training = blueprint.training
    if not (training.skewed_rate and _lacks_classes(blueprint.data_schema, rows)):
        return blueprint
    norm = training.max_norm or _SKEWED_MAX_NORM
    plain = {"optimizer": "sgd", "learning_rate": training.skewed_rate, "weight_decay": 0.0, "max_norm": norm}
    return blueprint.model_copy(update={"training": training.model_copy(update=plain)})


def _lacks_classes(schema: Schema, rows: Rows) -> bool:
    """A third of them, and by more rows than chance explains."""
    if not schema.classes or schema.own.trains:
        return False
    shares = 1 / np.array(schema.class_weights or [1] * schema.outputs)
    expected = len(rows) * shares / shares.sum()
    missed = expected[np.bincount(rows.y, minlength=schema.outputs) < _LACKING_SHARE * expected]
    return bool(3 * len(missed) >= schema.outputs and missed.sum() >= _LEAST_MISSED_ROWS)
