import copy

import numpy as np
import pytest
import torch

from bgfl.learning.learner import Learner
from bgfl.learning.private import PrivateLearner, try_privately
from bgfl.protocol.errors import InputError
from bgfl.protocol.privacy import Spending

PARTS = """
import torch
from torch import nn
from torch.nn.utils import parametrizations

class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.inner = nn.Parameter(torch.ones(5)), nn.Linear(5, 5)
    def forward(self, x):
        x += 1
        return self.inner(self.inner(x * self.gate).relu_())

class Recurrent(nn.GRU):
    def forward(self, x): return super().forward(x[..., None])[0][:, -1]

class Centring(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = nn.Buffer(torch.zeros(5))
    def forward(self, x):
        self.seen += x.detach().sum(0)
        return x + x.mean(0) + self.seen

attention = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True)
def build_model(): return nn.Sequential(%s, nn.LazyLinear(3))
"""


@pytest.fixture
def learner_with(prepare, arrays):
    blueprint, rows = prepare(arrays(), training={"optimizer": "sgd", "learning_rate": 1})
    return lambda layers: (Learner(blueprint, code=(PARTS % layers).encode()), rows.take(range(6)))


@pytest.mark.parametrize(
    "layers",
    [
        "Gated()",
        "nn.Linear(5, 4), nn.ReLU(inplace=True), nn.Linear(4, 4), nn.SiLU(inplace=True)",
        "nn.Unflatten(1, (5, 1)), nn.Linear(1, 4), attention, nn.Flatten()",
        "Recurrent(1, 4, batch_first=True)",
        "parametrizations.weight_norm(nn.Linear(5, 4))",
        "nn.BatchNorm1d(5).requires_grad_(False)",
        "Centring()",
    ],
    ids=lambda layers: layers[-24:],
)
def test_a_private_step_is_the_mean_of_each_examples_own_clipped_gradient(learner_with, layers):
    learner, rows = learner_with(layers)
    start, clip = learner.initial()[0], 0.5
    expected = copy.deepcopy(start)
    for x, y in zip(torch.tensor(rows.x), torch.tensor(rows.y), strict=True):
        module = copy.deepcopy(learner.module(start))
        torch.nn.functional.cross_entropy(module(x[None].clone()), y[None]).backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), clip)
        for name, parameter in module.named_parameters():
            if parameter.requires_grad:
                expected[name] -= parameter.grad.numpy() / len(rows)
    trained = PrivateLearner(learner, start, clip).train(start, rows, Spending(noise=1e-9, rate=1, batches=1))
    for name, tensor in expected.items():
        np.testing.assert_allclose(trained[name], tensor, atol=1e-5)


@pytest.mark.parametrize(
    "layers, message",
    [
        ("nn.Linear(5, 4), nn.BatchNorm1d(4)", "BatchNorm '1' mixes .* use GroupNorm"),
        ("nn.Unflatten(1, (1, 5)), nn.InstanceNorm1d(1, track_running_stats=True)", "'1' .* track_running_stats=False"),
    ],
)
def test_a_layer_that_cannot_be_private_is_named_with_the_remedy(learner_with, layers, message):
    learner, rows = learner_with(layers)
    with pytest.raises(InputError, match=message):
        try_privately(learner, learner.initial()[0], rows)
