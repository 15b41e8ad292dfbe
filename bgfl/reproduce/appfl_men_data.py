"""MNIST as the APPFL-MEN paper deals it out, and what is measured on it outside a run."""

from pathlib import Path

import numpy as np

from bgfl.data.preprocessing import encode
from bgfl.data.rows import Rows
from bgfl.data.sources import choose_data_settings, source_from_arrays
from bgfl.learning.export import load_export
from bgfl.learning.learner import Learner
from bgfl.protocol.settings import TaskSettings
from bgfl.publisher.drafting import draft_task
from bgfl.reproduce.datasets import mnist
from bgfl.testbed.dividing import Division

NODES, CLASSES = 8, 10
FEWEST_ROWS, MOST_ROWS, MOST_CLASSES = 152, 951, 4
VALIDATION_ROWS = 1000


class Deal:
    """The validation rows are training images that no node holds. The test rows are MNIST's own 10,000."""

    def __init__(self, seed: int) -> None:
        self.seed, random = seed, np.random.default_rng(seed)
        x, y, test_x, test_y = mnist()
        self.classes: list[set[int]] = []
        while len(set().union(*self.classes)) < CLASSES:
            counts = random.integers(1, MOST_CLASSES + 1, NODES)
            self.classes = [set(random.choice(CLASSES, count, replace=False).tolist()) for count in counts]
        sizes = random.integers(FEWEST_ROWS, MOST_ROWS + 1, NODES)
        validation, rest = np.split(random.permutation(len(y)), [VALIDATION_ROWS])
        piles = [iter(rest[y[rest] == label]) for label in range(CLASSES)]
        held = [
            [next(piles[label]) for label in np.resize(sorted(classes), size)]
            for classes, size in zip(self.classes, sizes, strict=True)
        ]
        self._shares = [source_from_arrays(x[rows], y[rows]) for rows in held]
        self._validation = source_from_arrays(x[validation], y[validation])
        self._test = source_from_arrays(test_x, test_y)

    def division(self, changes: dict[str, object]) -> Division:
        settings = TaskSettings().changed({"name": "appfl-men", "seed": self.seed} | changes)
        data = choose_data_settings(self._validation, settings.data)[0]
        return Division(settings.model_copy(update={"data": data}), self._shares, self._validation, self._test, [])

    def pooled_accuracy(self, changes: dict[str, object], epochs: int) -> float:
        """Of the same model, trained on all the nodes' rows in one place, at its best epoch on the validation rows."""
        draft = draft_task(
            self.division(changes | {"training.epochs": 1, "stop.rounds": epochs}).settings, self._validation
        )
        shares = [encode(share, draft.schema) for share in self._shares]
        rows = Rows(np.concatenate([share.x for share in shares]), np.concatenate([share.y for share in shares]))
        learner, models = draft.start.learner, [draft.start.weights]
        for epoch in range(epochs):
            models.append(learner.train(models[-1], rows, epoch, epoch + 1))
        best = max(reversed(models), key=lambda model: learner.metrics(model, draft.validation)["accuracy"])
        return learner.metrics(best, encode(self._test, draft.schema))["accuracy"]

    def recalls(self, folder: Path) -> dict[str, float]:
        """The test accuracy on each class, of the model that a run left."""
        model = load_export(folder)
        test = encode(self._test, model.blueprint.data_schema)
        predicted = Learner(model.blueprint, code=model.code).outputs(model.tensors, test.x).argmax(axis=1)
        return {f"recall {label}": float(np.mean(predicted[test.y == label] == label)) for label in range(CLASSES)}
