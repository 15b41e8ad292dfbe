"""On sites whose losses are bowls, so that the best model is known."""

import numpy as np
import pytest

from bgfl.data.preprocessing import encode, fit_schema
from bgfl.data.sources import source_from_arrays
from bgfl.learning.acceleration import Acceleration
from bgfl.learning.learner import Learner
from bgfl.protocol.learning_settings import DataSettings, TrainingSettings
from bgfl.protocol.messages import StepId
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Manifest, TensorSpec
from tests.harness import blobs

SIZE, BATCHES = 50, 10
MANIFEST = Manifest(tensors={"w": TensorSpec(role="parameter", dtype="float64", shape=(SIZE,))})


def distances(rate, spread, *, corrects=True, accelerated=True, rounds=20):
    """From the best model after each round, as a share of the first. Sites differ by `spread`."""
    random = np.random.default_rng(0)
    centres, slopes = 1 + spread * random.normal(size=(4, SIZE)), random.uniform(0.2, 1, (4, SIZE))
    best, model, found = (slopes * centres).sum(axis=0) / slopes.sum(axis=0), np.zeros(SIZE), []
    sites = [Acceleration(MANIFEST, corrects=corrects) for _ in centres]
    for turn in range(rounds):
        updates = []
        for site, centre, slope in zip(sites, centres, slopes, strict=True):
            place = StepId(group=1, turn=turn, step=0, base=turn)
            start, correction = site.start({"w": model}, place, 1) if accelerated else ({"w": model}, None)
            weights = start["w"]
            for _ in range(BATCHES):
                weights = weights - rate * slope * (weights - centre) + (correction["w"] / BATCHES if correction else 0)
            site.finish(update := {"w": weights - start["w"]})
            updates.append(update["w"])
        model = model + np.mean(updates, axis=0)
        found.append(np.linalg.norm(model - best) / np.linalg.norm(best))
    return found


def test_slow_training_gets_as_far_in_half_the_rounds():
    assert distances(0.005, 0.1)[19] < distances(0.005, 0.1, accelerated=False, rounds=40)[-1]


def test_training_that_is_done_in_a_round_is_not_thrown_off_for_long():
    assert max(distances(0.9, 0)[3:]) < 0.01


def test_correction_takes_away_most_of_the_bias_of_sites_that_differ():
    assert distances(0.2, 3)[-1] < distances(0.2, 3, corrects=False)[-1] / 2


@pytest.mark.parametrize("kind", ["mlp", "cnn1d", "lstm"])
def test_the_built_in_loop_adds_the_whole_correction(kind):
    source = source_from_arrays(*blobs(70))
    schema, still = fit_schema(source, DataSettings()), TrainingSettings(optimizer="sgd", learning_rate=1e-12)
    learner = Learner(Blueprint(data_schema=schema, training=still, model={"kind": kind}))
    base, random = learner.initial()[0], np.random.default_rng(0)
    correction = {name: random.normal(size=tensor.shape).astype(np.float32) for name, tensor in base.items()}
    trained = learner.train_in_place(base, encode(source, schema), 0, 1, correction)
    for name, tensor in base.items():
        np.testing.assert_allclose(trained[name], tensor + correction[name], atol=1e-5)


@pytest.mark.parametrize(("compression", "suits"), [("none", True), ("int8", True), ("top-k", False), ("skip", False)])
def test_only_whole_updates_are_accelerated_by_default(compression, suits):
    assert TaskSettings(compression=compression).suits_acceleration == suits


def test_an_undone_version_leaves_no_trace():
    site, sound = Acceleration(MANIFEST, corrects=True), {"w": np.ones(SIZE)}
    for turn, base in enumerate([sound, {"w": -100 * sound["w"]}]):
        site.start(base, StepId(group=1, turn=turn, step=0, base=turn), 1)
        site.finish({"w": np.ones(SIZE)})
    start, correction = site.start(sound, StepId(group=1, turn=2, step=0, base=2), 1, undoings=1)
    assert correction is None and np.array_equal(start["w"], sound["w"])
