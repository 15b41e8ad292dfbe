import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bgfl.learning.state import ModuleState
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.merging import ONE, apply_change, average, change_between
from bgfl.protocol.tensors import Manifest, TensorSpec, dump_tensors

MANIFEST = Manifest(tensors={"w": TensorSpec(role="parameter", dtype="float32", shape=(2,))})


def w(*values):
    return {"w": np.array(values, np.float32)}


def test_an_average_and_a_merge_that_can_be_checked_by_hand():
    change = average(MANIFEST, {1: 1, 2: 3}, {1: w(4, 0), 2: w(0, 8)}.get)
    assert change["w"].tolist() == [1, 6]
    assert apply_change(MANIFEST, w(10, 10), change, ONE // 2)["w"].tolist() == [10.5, 13]


def test_zero_total_weight_is_refused():
    with pytest.raises(ProtocolError, match="total weight is zero"):
        average(MANIFEST, {1: 0}, {1: w(1, 1)}.get)


@given(st.permutations(range(6)))
def test_the_order_of_the_seats_does_not_change_a_bit(order):
    random = np.random.default_rng(0)
    changes = {seat: w(*random.normal(size=2) * 10.0**seat) for seat in range(6)}
    shuffled = average(MANIFEST, {seat: seat + 1 for seat in order}, changes.get)
    assert dump_tensors(shuffled) == dump_tensors(average(MANIFEST, {seat: seat + 1 for seat in range(6)}, changes.get))


def test_batch_norm_keeps_its_types_and_a_positive_variance():
    module = torch.nn.BatchNorm1d(2)
    state = ModuleState(module)
    manifest, base = state.manifest, state.copy(state.moving)
    for _ in range(50):
        module(1e-3 * torch.randn(8, 2))
    trained = state.copy(state.moving)
    change = average(manifest, {1: 2, 2: 5}, lambda _: change_between(manifest, base, trained))
    # A stale change lands on a head whose variance has already shrunk; adding the difference would go below zero.
    merged = apply_change(manifest, trained, change, 700_000)
    manifest.check(merged)
    assert (merged["running_var"] > 0).all()
    assert (merged["num_batches_tracked"].dtype, merged["num_batches_tracked"]) == (np.int64, 50)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({}, "'w' is missing"),
        (w(1, 1) | {"v": np.zeros(1)}, "'v' is unknown"),
        (w(1), "'w' has shape"),
        ({"w": np.zeros(2)}, "'w' has type float64"),
        (w(1, np.nan), "'w' has non-finite"),
    ],
)
def test_tensors_that_do_not_fit_are_refused_by_name(tensors, message):
    with pytest.raises(ProtocolError, match=message):
        MANIFEST.check(tensors)
