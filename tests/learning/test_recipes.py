"""Which training a site's rows get by default."""

import numpy as np
import pandas as pd
import pytest
import torch

from bgfl.data.preprocessing import encode
from bgfl.data.sources import source_of
from bgfl.learning.optimizers import make_step
from bgfl.learning.recipes import suited_to_site
from bgfl.protocol.errors import InputError
from bgfl.protocol.learning_settings import TrainingSettings
from bgfl.protocol.settings import TaskSettings
from bgfl.publisher.initial_model import plan_blueprint


def optimizer_at(site, pooled, changes=None):
    """`site` and `pooled` count the rows of each class."""
    settings = TaskSettings().changed({"data.target": "kind", **(changes or {})})

    def source(counts):
        kinds = np.repeat(list("abcdef"[: len(counts)]), counts)
        return source_of(pd.DataFrame({"size": np.sin(np.arange(len(kinds))), "kind": kinds}), settings.data, None)

    blueprint = plan_blueprint(settings, source(pooled))
    return suited_to_site(blueprint, encode(source(site), blueprint.data_schema)).training.optimizer


@pytest.mark.parametrize(
    ("site", "pooled", "optimizer"),
    [
        ([50, 50], [100, 100], "adamw"),
        ([100, 0], [100, 100], "sgd"),
        ([29, 478], [100, 100], "sgd"),
        ([80, 20], [160, 40], "adamw"),
        ([970, 30], [970, 30], "adamw"),
        ([1000, 0], [970, 30], "sgd"),
        ([40, 0], [970, 30], "adamw"),
        ([30, 30, 30, 30, 30, 0], [50] * 6, "adamw"),
        ([30, 30, 30, 30, 0, 0], [50] * 6, "sgd"),
    ],
)
def test_only_a_site_that_lacks_classes_beyond_chance_leaves_adam(site, pooled, optimizer):
    assert optimizer_at(site, pooled) == optimizer


@pytest.mark.parametrize(
    "changes",
    [
        {"training.optimizer": "adamw"},
        {"training.learning_rate": 0.01},
        {"training.skewed_rate": 0},
        {"data.balance": False},
        {"data.scale": False},
    ],
)
@pytest.mark.parametrize("kind", ["mlp", "cnn1d"])
def test_a_users_own_choice_holds_at_every_site(changes, kind):
    assert optimizer_at([100, 0], [100, 100], changes | {"model.kind": kind}) in ("adam", "adamw")


@pytest.mark.parametrize("kind", ["cnn1d", "cnn2d", "lstm"])
def test_every_built_in_network_leaves_adam_where_classes_are_lacking(kind):
    optimizers = [optimizer_at(site, [100, 100], {"model.kind": kind}) for site in ([50, 50], [100, 0])]
    assert optimizers == ["adam", "sgd"]


@pytest.mark.parametrize(("max_norm", "moved"), [(0, [3, 4]), (10, [3, 4]), (1, [0.6, 0.8])])
def test_a_long_gradient_is_shortened_as_a_whole(max_norm, moved):
    values = [torch.zeros(1), torch.zeros(1)]
    step = make_step(values, TrainingSettings(optimizer="sgd", learning_rate=1, max_norm=max_norm))
    step([torch.tensor([-3.0]), torch.tensor([-4.0])])
    assert torch.cat(values).tolist() == pytest.approx(moved)


def test_devices_cannot_shorten_a_gradient():
    with pytest.raises(InputError, match="max_norm needs split"):
        TaskSettings().changed({"training.max_norm": 1, "split": "auto"})
