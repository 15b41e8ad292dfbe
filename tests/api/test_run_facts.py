import numpy as np

from bgfl.api.run_facts import MOST_CLASSES, tally_errors
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.schema import Column, Schema


def schema(classes=(), **target):
    kind, columns = "classification" if classes else "regression", [Column(name="x", kind="number")]
    usual = {"data": DataSettings(), "layout": "flat", "input_shape": (1,)}
    return Schema(kind=kind, columns=columns, classes=classes, **usual, **target)


def test_a_confusion_matrix_has_a_row_for_each_actual_class():
    outputs = np.array([[1, 0], [0, 1], [0, 1], [0, 1], [np.nan, 0]])
    confusion = tally_errors(schema(("no", "yes")), outputs, np.array([0, 0, 0, 1, 1]))
    assert (confusion.classes, confusion.counts) == (["no", "yes"], [[1, 2], [0, 1]])


def test_the_rarest_of_many_classes_are_counted_together():
    count = MOST_CLASSES + 3
    actual = np.array([*range(count), *range(3, count)])
    confusion = tally_errors(schema(tuple(map(str, range(count)))), np.eye(count)[actual], actual)
    assert confusion.classes == [*map(str, range(3, count)), None]
    assert np.diagonal(confusion.counts).tolist() == [2] * MOST_CLASSES + [3]


def test_residuals_are_in_the_targets_unit():
    scaled = schema(target_mean=100, target_scale=10)
    residuals = tally_errors(scaled, np.array([[0.0], [1.0], [1.0]]), np.array([2.0, 1.0, 1.0]))
    counts = np.array(residuals.counts)
    assert (residuals.predicted, residuals.reach) == ((100, 110), 20)
    assert (counts[0, -1], counts[-1, counts.shape[1] // 2], counts.sum()) == (1, 2, 3)


def test_a_constant_model_has_residuals_and_one_with_no_answer_has_none():
    assert np.sum(tally_errors(schema(), np.zeros((4, 1)), np.zeros(4)).counts) == 4
    assert tally_errors(schema(), np.full((4, 1), np.inf), np.zeros(4)) is None
