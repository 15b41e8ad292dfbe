"""Training settings that suit the data, for those that the user left open."""

from bgfl.learning.models import is_table_mlp
from bgfl.protocol.learning_settings import TrainingSettings
from bgfl.protocol.schema import Blueprint

_FOR_TABLES = {
    "epochs": 4,
    "batch_size": 64,
    "min_batches": 16,
    "learning_rate": 0.004,
    "warm_up": 8,
}
_DECAY = {"optimizer": "adamw", "weight_decay": 0.5}
"""Adam's own L2 penalty erases whatever a site's rows do not use, such as the classes that it lacks."""


def suited_training(blueprint: Blueprint) -> TrainingSettings:
    """The built-in mlp on a table has a recipe of its own, made for Adam."""
    training = blueprint.training
    given = training.model_fields_set
    if not is_table_mlp(blueprint) or training.optimizer == "sgd":
        return training
    settled = given | ({"min_batches"} if "epochs" in given else set())
    is_adam = training.optimizer == "adam" and given & _DECAY.keys()
    recipe = _FOR_TABLES if is_adam else _FOR_TABLES | _DECAY
    return training.model_copy(update={name: value for name, value in recipe.items() if name not in settled})
