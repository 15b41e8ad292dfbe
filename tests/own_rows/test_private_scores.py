import numpy as np
import pytest

from bgfl.data.preprocessing import encode, fit_schema
from bgfl.data.sources import source_from_arrays
from bgfl.data.splitting import hold_out_by_chance
from bgfl.learning.private_scores import bounded_sums, score_from
from bgfl.learning.scores import scores
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.privacy import epsilon_of, planned_updates, scores_cost, update_cost
from bgfl.protocol.settings import TaskSettings

RANDOM = np.random.default_rng(0)
TARGETS = {
    "two classes": RANDOM.random(200) < 0.3,
    "classes": RANDOM.integers(4, size=200),
    "labels": RANDOM.random((200, 3)) < 0.4,
    "quantity": RANDOM.normal(50, 9, 200),
    "quantities": RANDOM.normal((50, 0), (9, 1), (200, 2)),
}


@pytest.mark.parametrize("kind", TARGETS)
def test_sums_give_the_usual_scores_and_no_row_moves_them_by_more_than_one(kind):
    source = source_from_arrays(np.zeros((200, 1)), TARGETS[kind])
    schema = fit_schema(source, DataSettings())
    y = encode(source, schema).targets
    right = np.eye(schema.outputs)[y] if schema.classes else y.reshape(200, -1)
    outputs = right + np.random.default_rng(1).uniform(-1.2, 1.2, right.shape)
    for metric in schema.metrics:
        sums = bounded_sums(schema, metric, outputs, y)
        assert score_from(schema, metric, sums) == pytest.approx(scores(schema, outputs, y)[metric], rel=1e-4)
        for wild in (outputs, -1e9 * outputs, np.nan * outputs):
            lengths = [np.linalg.norm(bounded_sums(schema, metric, wild[[at]], y[[at]])) for at in range(40)]
            assert max(lengths) <= 1 + 1e-9


def test_training_leaves_room_for_the_scores():
    settings = TaskSettings().changed({"privacy.epsilon": 3, "validation": "sites"})
    training = update_cost(settings, 2000).times(planned_updates(settings))
    assert 2.5 < epsilon_of([training], 1e-5) < epsilon_of([training, scores_cost(settings)], 1e-5) <= 3


def test_one_rows_class_has_no_say_in_which_rows_are_held_out():
    x, y = np.arange(200), np.arange(200) % 2
    held = [hold_out_by_chance(source_from_arrays(x, each), DataSettings(), 0.15, 7)[1].x for each in (y, y + (x == 9))]
    assert np.array_equal(*held) and 15 < len(held[0]) < 45
