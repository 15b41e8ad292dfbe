"""Training settings that suit the data, for those that the user left open."""

from bgfl.learning.models import is_table_mlp
from bgfl.protocol.learning_settings import TrainingSettings
from bgfl.protocol.schema import Blueprint

_FOR_TABLES = {
    "epochs": 4,
    "batch_size": 64,
    "min_batches": 16,
    "learning_rate": 0.008,
    "warm_up": 8,
    "weight_decay": 0.001,
}


def suited_training(blueprint: Blueprint) -> TrainingSettings:
    """The built-in mlp on a table has a recipe of its own, made for Adam."""
    training = blueprint.training
    given = training.model_fields_set
    if not is_table_mlp(blueprint) or training.optimizer == "sgd":
        return training
    settled = given | ({"min_batches"} if "epochs" in given else set())
    return training.model_copy(update={name: value for name, value in _FOR_TABLES.items() if name not in settled})
