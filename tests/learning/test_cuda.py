"""The CUDA path, beside the CPU's. Skipped without a GPU."""

import numpy as np
import pytest
import torch

from bgfl.data.preprocessing import encode, fit_schema
from bgfl.data.sources import source_from_arrays
from bgfl.learning.learner import Learner
from bgfl.learning.private import PrivateLearner
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.merging import Changes, change_between
from bgfl.protocol.privacy import Spending
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.screening.readings import Blend, Solo
from bgfl.verify.probes import Prober, ValidationScorer, agrees

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

NETWORK = b"""
import torch
from torch import nn

def build_model(input_shape, outputs):
    frozen = nn.Unflatten(1, (1, 8)), nn.Conv2d(1, 8, 3).requires_grad_(False)
    return nn.Sequential(*frozen, nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, outputs))
"""
LOOP = b"""
def train(model, rows, step):
    assert step.device.type == next(model.parameters()).device.type == "cuda"
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    for x, y in torch.utils.data.DataLoader(rows, 32, shuffle=True):
        with torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(x.to(step.device)), y.to(step.device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


@pytest.fixture(scope="module")
def digits():
    from sklearn.datasets import load_digits

    found = load_digits()
    source = source_from_arrays(found.images, found.target)
    return (schema := fit_schema(source, DataSettings())), encode(source, schema)


def learner_for(schema, kind, code=None):
    if code and b"def train" in code:
        schema = schema.model_copy(update={"own": schema.own.model_copy(update={"functions": ("train",)})})
    blueprint = Blueprint(data_schema=schema, model={"kind": kind}, training={"epochs": 8})
    return Learner(blueprint, frozen=Learner(blueprint, code=code).initial()[1], code=code)


@pytest.mark.parametrize(
    ("kind", "code"),
    [("cnn2d", None), ("lstm", None), ("auto", NETWORK), ("auto", NETWORK + LOOP)],
    ids=["cnn2d", "lstm", "own network", "own loop"],
)
def test_a_gpu_trains_and_a_cpu_agrees_with_its_readings(digits, kind, code, monkeypatch):
    schema, rows = digits
    on_gpu = learner_for(schema, kind, code)
    base = on_gpu.initial()[0]
    assert next(on_gpu.module(base).parameters()).is_cuda
    trained = on_gpu.train(base, rows, 0)
    assert on_gpu.metrics(trained, rows)["accuracy"] > 0.7
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    on_cpu = learner_for(schema, kind, code)
    assert next(on_cpu.module(base).parameters()).is_cpu
    changes = Changes(on_gpu.manifest, lambda _: change_between(on_gpu.manifest, base, trained))
    here, there = (Prober(ValidationScorer(rows, each.evaluate), base, base, changes, 0) for each in (on_gpu, on_cpu))
    for probe in Solo(1), Blend(((1, 1),)):
        assert agrees(here.measure(probe), there.measure(probe))


def test_a_gpu_adds_the_drift_correction(digits):
    schema, rows = digits
    learner = Learner(Blueprint(data_schema=schema, training={"optimizer": "sgd", "learning_rate": 1e-12}))
    base = learner.initial()[0]
    trained = learner.train_in_place(base, rows, 0, 1, {name: np.ones_like(each) for name, each in base.items()})
    for name, each in base.items():
        np.testing.assert_allclose(trained[name], each + 1, atol=1e-4)


def test_a_gpu_trains_privately(digits):
    schema, rows = digits
    learner = learner_for(schema, "cnn2d")
    base = learner.initial()[0]
    trained = PrivateLearner(learner, base, 1).train(base, rows, Spending(noise=0.5, rate=0.1, batches=80))
    assert learner.metrics(trained, rows)["accuracy"] > 0.5
