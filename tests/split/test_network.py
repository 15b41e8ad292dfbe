import numpy as np
import pytest
import torch

from bgfl.protocol.errors import InputError
from bgfl.protocol.settings import TaskSettings
from bgfl.split.network import LayerRow, UncuttableError
from bgfl.split.precision import narrow, widen
from tests.split.support import Task, examples

PARTS = """
import torch
from torch import nn

class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(6, 1), nn.Linear(6, 1)
    def forward(self, x):
        return self.left(x) * self.right(x)

class Dense(nn.Linear):
    def forward(self, x):
        return torch.cat([x, super().forward(x)], 1)

class Pair(nn.Linear):
    def forward(self, x):
        return super().forward(x), None

class First(nn.Linear):
    def forward(self, pair):
        return super().forward(pair[0])

def build_model(input_shape, outputs):
    shared = nn.Linear(6, 6)
    return """


def network(model):
    return LayerRow(Task(examples(), code=PARTS + model).learner)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("Branching()", "Branching has a forward pass or tensors of its own"),
        ("nn.Sequential(Branching())", "needs 1 of its 0 layer boundaries"),
        ("nn.Sequential(nn.Flatten(), nn.LayerNorm(6), nn.Linear(6, 1))", "layer 2, since raw inputs would leave"),
        ("nn.Sequential(Dense(6, 4), nn.Linear(10, 1))", "layer 1, since raw inputs would leave"),
        ("nn.Sequential(Pair(6, 4), First(4, 1))", "not one float32 tensor"),
        ("nn.Sequential(shared, nn.ReLU(), shared)", "share weights"),
    ],
)
def test_a_model_that_cannot_be_cut_is_refused_with_the_reason(model, reason):
    with pytest.raises(UncuttableError, match=reason):
        network(model).check("2", ())


def test_a_cut_that_is_not_allowed_lists_those_that_are():
    mlp = LayerRow(Task(examples()).learner)
    assert (mlp.cuts, mlp.choices(1), mlp.choices(2)) == ([2, 3, 4, 5], [(3,), (5,)], [(3, 5)])
    for cut, reason in ((1, r"raw inputs .* after: 2 \(Linear\), 3 \(ReLU\)"), (6, "is its last"), (9, "has 6 layers")):
        with pytest.raises(UncuttableError, match=reason):
            mlp.check("2", (cut,))


@pytest.mark.parametrize(
    "settings",
    [{"split": 4}, {"split": True}, {"split_bits": 4}, {"split_cuts": [3]}, {"split": 3, "split_cuts": [5, 3]}],
)
def test_settings_that_make_no_sense_are_refused(settings):
    with pytest.raises(InputError, match="split"):
        TaskSettings().changed(settings)


@pytest.mark.parametrize(("bits", "error"), [(32, 0), (16, 2**-11), (8, 1 / 254)])
def test_narrowing_keeps_each_row_to_its_own_scale(bits, error):
    sizes = torch.tensor([1e-12, 1, 1e12, 0])[:, None, None]
    values = torch.randn(4, 3, 50, generator=torch.Generator().manual_seed(0)).relu() * sizes
    sent = narrow(values, bits)
    assert sent["values"].itemsize * 8 == bits
    back = widen(sent)
    assert ((back - values).abs() <= 1.001 * error * values.amax((1, 2), keepdim=True)).all()
    assert (back[values == 0] == 0).all()
    assert not np.isfinite(widen(narrow(torch.tensor([[1.0, torch.nan]]), bits)).numpy()).all()
