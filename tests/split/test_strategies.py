import logging

import numpy as np
import pytest

from bgfl.data.preprocessing import encode
from bgfl.learning.unrolled import Unrolled
from bgfl.testbed.run.devices import Fleet
from tests.split.support import Task, distance, examples

HOSTS = {1: ("device-1", "edge"), 2: ("device-1", "edge"), 3: ("device-1", "device-2", "edge")}
OWN = """
from torch import nn

def build_model(input_shape, outputs):
    relu, frozen = nn.ReLU(inplace=True), nn.Sequential(nn.Linear(6, 12), nn.BatchNorm1d(12)).requires_grad_(False)
    middle = nn.Sequential(nn.Linear(12, 9, bias=False), nn.BatchNorm1d(9), relu)
    return nn.Sequential(frozen, relu, middle, nn.Linear(9, 7), nn.Tanh(), nn.Linear(7, outputs))

def loss(outputs, targets):
    return nn.functional.huber_loss(outputs, targets)
"""
MODELS = {
    "mlp": (examples(classes=3), {}),
    "mlp by FedProx": (examples(), {"training__optimizer": "sgd", "training__proximal": 0.5}),
    "cnn1d": (examples((10, 3)), {"model__kind": "cnn1d"}),
    "cnn2d": (examples((1, 8, 8), classes=2), {}),
    "lstm": (examples((10, 3)), {}),
    "own": (examples(rows=97), {"code": OWN}),
}


@pytest.mark.parametrize("model", MODELS)
def test_each_strategy_gives_the_weights_of_unsplit_training(site, caplog, model, monkeypatch):
    # The unrolled loop adds in another order, and Adam magnifies that rounding by an amount that depends on the CPU.
    monkeypatch.setattr(Unrolled, "suits", lambda _: False)
    source, settings = MODELS[model]
    plain = Task(source, **settings)
    unsplit = plain.learner.train(plain.weights, plain.rows, 7)
    assert distance(unsplit, plain.weights) > 1e-3
    here = site(plain, [source, None], fleet=Fleet(2, share_labels=True))
    for strategy, hosts in HOSTS.items():
        trained = here.join(Task(source, split=strategy, **settings)).train()
        assert distance(trained, unsplit) <= 1e-6
        assert (here.plan().hosts, here.plan().moves_labels) == (hosts, strategy != 2)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING], "a plan was given up"


def test_a_model_can_be_cut_at_every_boundary_that_hides_its_inputs(site, caplog):
    source, settings = MODELS["own"]
    plain = Task(source, **settings)
    here = site(plain, [source])
    for cut in range(1, 9):
        trained = here.join(Task(source, split=2, split_cuts=[cut], **settings)).train()
        assert here.plan().cuts == (cut,)
        assert distance(trained, plain.learner.train(plain.weights, plain.rows, 7)) <= 1e-6
    assert not caplog.records


@pytest.mark.parametrize("split", ["off", 2, 3])
def test_the_edge_server_averages_its_devices_by_rows(site, caplog, split):
    task = Task(examples(), split=split, training__optimizer="sgd", training__learning_rate=0.05)
    parts = [task.source.take(np.arange(*span)) for span in ((0, 10), (10, 30), (30, 90))]
    here = site(task, [*parts, None]).join()
    alone = [task.learner.train(task.weights, encode(part, task.schema), 7 + index) for index, part in enumerate(parts)]
    expected = {name: (alone[0][name] + 2 * alone[1][name] + 6 * alone[2][name]) / 9 for name in task.weights}
    assert len(here.crew) == 90
    assert distance(here.train(), expected) <= 1e-6
    assert not caplog.records


def test_one_neighbour_serves_several_devices(site, caplog):
    task = Task(examples(), split=3)
    here = site(task, [task.source] * 3 + [None], changes={index: {"listen": None} for index in range(3)}).join()
    here.train()
    assert {here.plan(f"device-{number}").hosts[1] for number in (1, 2, 3)} == {"device-4"}
    assert not caplog.records


def test_fewer_bits_send_fewer_bytes_and_learn_as_well(site):
    source = examples(rows=640)
    here, sent, losses = site(Task(source), [source]), {}, {}
    for bits in (32, 16, 8):
        here.join(Task(source, split=2, split_bits=bits, split_cuts=[3], model__hidden=[256, 4])).train()
        before, trained = here.traffic["site"], here.train()
        sent[bits], losses[bits] = here.traffic["site"] - before, here.task.learner.metrics(trained, here.task.rows)
    assert 2 * 2 * 640 * 256 * 4 < sent[32] < 1.05 * 2 * 2 * 640 * 256 * 4
    assert sent[16] < 0.53 * sent[32] and sent[8] < 0.3 * sent[32]
    assert losses[32]["loss"] < 0.6 * here.task.learner.metrics(here.task.weights, here.task.rows)["loss"]
    assert losses[16]["loss"] == pytest.approx(losses[32]["loss"], rel=0.01)
    assert losses[8]["loss"] == pytest.approx(losses[32]["loss"], rel=0.03)
