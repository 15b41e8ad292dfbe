from functools import partial

import numpy as np
import pytest

from bgfl.node.parts import NodeParts
from bgfl.node.trainer import LocalTrainer
from bgfl.protocol import codecs
from bgfl.protocol.tensors import Manifest, TensorSpec
from bgfl.protocol.weighting import fedasync, share_of, with_momentum
from tests.harness import wait_for_file

ASYNCHRONOUS = {"step.quorum": 0, "step.grace": 0, "step.silence": 60, "stop.rounds": 10_000}
MANIFEST = Manifest(
    tensors={
        "w": TensorSpec(role="parameter", dtype="float32", shape=()),
        "mean": TensorSpec(role="buffer", dtype="float32", shape=()),
    }
)


def model(w, mean):
    return {"w": np.array(w, np.float32), "mean": np.array(mean, np.float32)}


class Late(LocalTrainer):
    def __init__(self, session, rows, folder):
        super().__init__(session, rows)
        self.folder = folder

    def train(self, base, place):
        (self.folder / "began").touch()
        wait_for_file(self.folder / "gate")
        return super().train(base, place)


def test_a_share_scales_parameters_and_mixes_buffers():
    assert share_of(MANIFEST, model(10, 2), model(8, 6), weight=1, whole=4) == model(2, 3)


def test_momentum_leaves_buffers_alone():
    assert with_momentum(MANIFEST, model(5, 1), head=model(4, 2), before=model(2, 9), momentum=0.5) == model(6, 1)


def test_fedasync_mixes_each_model_in_turn():
    change = fedasync(MANIFEST, model(1, 0), {1: 0, 2: 3}, {1: model(11, 10), 2: model(-3, 1)}.get)
    assert 1 + change["w"] == pytest.approx(0.7 * (0.4 * 1 + 0.6 * 11) + 0.3 * -3)
    assert change["mean"] == pytest.approx(0.7 * 0.6 * 10 + 0.3 * 1)


def run_with_a_late_node(trial, folder, settings):
    """The submission that holds the update of seat 3, which is held back for five versions."""
    task = trial.launch(
        [None, None, NodeParts(trainer=partial(Late, folder=folder))], settings, partition="dirichlet:2"
    )
    wait_for_file(folder / "began")
    began = trial.chain.reader.refresh().task(task.number).head.number
    trial.wait(lambda: task.head.number >= began + 5)
    (folder / "gate").touch()
    trial.wait(lambda: task.seats[3].judged_turn)
    trial.chain.cancel(task.number)
    trial.finish()
    return next(each for each in task.submissions if each.judgements[2].word != "absent")


def test_an_asynchronous_update_counts_by_its_share_of_the_rows_and_its_lag(trial, tmp_path):
    settings = ASYNCHRONOUS | {"strategy": "fedavg", "step.decay": 0.9, "momentum": 0.5}
    submission = run_with_a_late_node(trial, tmp_path, settings)
    store, seats, head = trial.store(), trial.task.seats, submission.head
    now, before = trial.model(head), trial.model(head - 1)
    expected = {name: now[name] + 0.5 * (now[name] - before[name]) for name in now}
    for entry in store.record(submission.record).entries:
        lag = head - entry.update.header.message.place.base
        assert entry.update.seat != 3 or lag >= 5
        weight = seats[entry.update.seat].rows / sum(seat.rows for seat in seats.values()) * 0.9**lag
        change = codecs.decode(store.specification.manifest, store.get(entry.update.cid))
        expected = {name: expected[name] + weight * change[name] for name in now}
    for name, tensor in trial.model(submission.version).items():
        np.testing.assert_allclose(tensor, expected[name], atol=2e-6)
    assert trial.audit().passed


@pytest.mark.parametrize(
    "settings",
    [
        {"strategy": "fedavg", "step.weighting": "fedasync"},
        {"compression": "top-k", "imdus.claims": True, "imdus.reliability": True, "step.count": 2},
    ],
)
def test_a_late_update_is_kept_under_other_settings_too(trial, tmp_path, settings):
    submission = run_with_a_late_node(trial, tmp_path, ASYNCHRONOUS | settings)
    assert any(3 in step.weights for step in trial.store().record(submission.record).steps)
    assert trial.task.score_of(trial.task.best) > 0.7
    assert trial.audit().passed
