import numpy as np
import pytest

from bgfl.protocol.merging import Changes
from bgfl.protocol.strategies import combine
from bgfl.protocol.tensors import Manifest, TensorSpec, dump_tensors

STRATEGIES = ["bgfl", "fedavg", "random", "median", "trimmed-mean", "multi-krum"]


def combined(strategy, values, weights=None, draw="step"):
    changes = [{"weight": np.float32(value).reshape(-1)} for value in values]
    shape = changes[0]["weight"].shape
    manifest = Manifest(tensors={"weight": TensorSpec(role="parameter", dtype="float32", shape=shape)})
    return combine(
        strategy, Changes(manifest, changes.__getitem__), weights or dict.fromkeys(range(len(values)), 1), draw
    )


@pytest.mark.parametrize(
    ("strategy", "values", "expected"),
    [
        ("median", [[1, 9], [2, -50], [100, 3]], [2, 3]),
        ("median", [1, 2, 4, 100], [3]),
        ("trimmed-mean", [-100, 1, 2, 6, 100], [3]),
        ("trimmed-mean", [1, 3], [2]),
        ("multi-krum", [1, 2, 1e30, 3, 6], [3]),
        ("multi-krum", [1, 2, 6], [3]),
    ],
)
def test_robust_rules_give_the_answers_worked_by_hand(strategy, values, expected):
    assert combined(strategy, values)["weight"] == pytest.approx(expected)


@pytest.mark.parametrize("strategy", ["bgfl", "fedavg"])
def test_averages_follow_the_weights(strategy):
    assert combined(strategy, [0, 4], {0: 3, 1: 1})["weight"] == [1]


@pytest.mark.parametrize("strategy", ["median", "trimmed-mean", "multi-krum"])
def test_robust_rules_ignore_claimed_weight(strategy):
    assert combined(strategy, [1, 2, 3, 4, 900], {0: 1, 1: 1, 2: 1, 3: 1, 4: 10**9})["weight"] <= 3.001


def test_random_weights_replay_within_a_step_and_differ_between_steps():
    first, again, other = (combined("random", [0, 1], draw=draw)["weight"] for draw in "aab")
    assert 0 < first == again != other


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_one_update_is_left_as_it_is(strategy):
    assert combined(strategy, [[1.5, -2]])["weight"].tolist() == [1.5, -2]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_order_of_arrival_changes_no_bit(strategy):
    values = np.random.default_rng(0).normal(size=(7, 50))
    values[:, 0] = [0.0, -0.0] * 3 + [0.0]
    weights = {seat: seat + 1 for seat in range(7)}
    backwards = dict(reversed(weights.items()))
    assert dump_tensors(combined(strategy, values, weights)) == dump_tensors(combined(strategy, values, backwards))
