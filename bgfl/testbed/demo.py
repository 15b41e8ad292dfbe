"""The demo task: handwritten digits (Alpaydin and Kaynak, UCI), as they ship with scikit-learn."""

from bgfl.data.sources import Source, source_from_arrays
from bgfl.protocol.settings import TaskSettings

SETTINGS = TaskSettings().changed(
    {
        "name": "digits",
        "description": "Handwritten digits, 8 by 8.",
        "dataset": "digits",
        "groups.count": 3,
        "model.hidden": [128],
        "training.epochs": 3,
        "training.learning_rate": 0.008,
        "training.warm_up": 4,
        "training.weight_decay": 0.0005,
    }
)


def digits() -> Source:
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    return source_from_arrays(x, y, "scikit-learn's digits")
