"""The demo task: handwritten digits (Alpaydin and Kaynak, UCI), as they ship with scikit-learn."""

from bgfl.learning.sources import Source, source_from_arrays
from bgfl.protocol.settings import TaskSettings

SETTINGS = TaskSettings().changed(
    {"name": "digits", "description": "Handwritten digits, 8 by 8.", "dataset": "digits", "groups.count": 3}
)


def digits() -> Source:
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    return source_from_arrays(x, y, "scikit-learn's digits")
