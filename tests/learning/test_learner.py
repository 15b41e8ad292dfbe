import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from sklearn import metrics

from bgfl.learning.learner import Learner
from bgfl.protocol.errors import InputError
from bgfl.protocol.tensors import dump_tensors

NETWORKS = [
    ("mlp", (5,)),
    ("mlp", (4, 3)),
    ("cnn1d", (1,)),
    ("cnn1d", (5,)),
    ("cnn1d", (6, 3)),
    ("lstm", (6, 3)),
    ("cnn2d", (9, 9, 3)),
    ("cnn2d", (3, 9, 7)),
]


def plain_pytorch(module, blueprint, rows, seed):
    settings, schema = blueprint.training, blueprint.data_schema
    sgd = partial(torch.optim.SGD, momentum=settings.momentum)
    optimizer = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": sgd}[settings.optimizer]
    optimizer = optimizer(module.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)
    rising = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: min(1, (done + 1) / (settings.warm_up or 1)))
    start = [parameter.detach().clone() for parameter in module.parameters()]
    class_weights = torch.tensor(schema.class_weights or [1.0] * schema.outputs)
    random = np.random.default_rng(seed)
    for _ in range(settings.epochs):
        for batch in torch.tensor(random.permutation(len(rows))).split(settings.batch_size):
            outputs, y = module(torch.tensor(rows.x)[batch]), torch.tensor(rows.y)[batch]
            if schema.classes:
                loss = torch.nn.functional.cross_entropy(outputs - class_weights.log(), y)
            else:
                loss = ((outputs[:, 0] - y) ** 2).mean()
            pull = sum(((now - then) ** 2).sum() for now, then in zip(module.parameters(), start, strict=True))
            optimizer.zero_grad()
            (loss + settings.proximal / 2 * pull).backward()
            optimizer.step()
            rising.step()
    return {name: tensor.numpy() for name, tensor in module.state_dict().items()}


@pytest.mark.parametrize("kind, shape", NETWORKS)
@pytest.mark.parametrize(
    "target, training",
    [
        ("classes", {"warm_up": 3, "weight_decay": 0.01}),
        ("rare", {"optimizer": "sgd", "learning_rate": 0.1, "proximal": 0.5}),
        ("quantity", {"optimizer": "sgd", "learning_rate": 0.1, "weight_decay": 0.1, "momentum": 0.5}),
        ("classes", {"optimizer": "adamw", "weight_decay": 2}),
    ],
)
def test_training_and_outputs_equal_plain_pytorch(prepare, arrays, kind, shape, target, training):
    blueprint, rows = prepare(arrays(shape, target), {"kind": kind}, training)
    assert bool(blueprint.data_schema.class_weights) == (target == "rare")
    learner = Learner(blueprint)
    start, _ = learner.initial()
    module = copy.deepcopy(learner.module(start))
    expected, trained = plain_pytorch(module, blueprint, rows, seed=4), learner.train(start, rows, seed=4)
    learner.manifest.check(trained)
    for name in expected:
        np.testing.assert_allclose(trained[name], expected[name], atol=1e-4)
    np.testing.assert_allclose(learner.outputs(expected, rows.x), module(torch.tensor(rows.x)).detach(), atol=1e-5)


@pytest.mark.parametrize("schedule, shares", [("cosine", [1, 0.75, 0.25, 0.25]), ("linear", [1, 2 / 3, 1 / 3, 1 / 3])])
def test_the_learning_rate_falls_over_the_rounds(prepare, arrays, schedule, shares):
    training = {"optimizer": "sgd", "learning_rate": 1, "epochs": 1, "batch_size": 70, "schedule": schedule}
    blueprint, rows = prepare(arrays(), training=training)
    learner = Learner(blueprint.model_copy(update={"rounds": 3}))
    start, _ = learner.initial()
    moves = [
        np.linalg.norm(learner.train(start, rows, 0, number)["1.bias"] - start["1.bias"]) for number in range(1, 5)
    ]
    assert moves / moves[0] == pytest.approx(shares, rel=1e-3)


@pytest.mark.parametrize("kind", ["mlp", "lstm"])
def test_results_depend_on_the_arguments_alone(prepare, arrays, kind):
    blueprint, rows = prepare(arrays(), {"kind": kind})
    learner = Learner(blueprint, seed=1)
    start, _ = learner.initial()
    for array in (*start.values(), rows.x, rows.y):
        array.flags.writeable = False
    first = learner.train(start, rows, 1)
    stored = dump_tensors(first)
    assert dump_tensors(learner.train(start, rows, 2)) != stored
    assert dump_tensors(first) == stored
    assert dump_tensors(learner.initial()[0]) == dump_tensors(start)
    assert dump_tensors(Learner(blueprint, seed=2).initial()[0]) != dump_tensors(start)
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda _: dump_tensors(Learner(blueprint).train(start, rows, 1)), range(4))) == {stored}


@pytest.mark.parametrize("target", ["classes", "rare", "quantity"])
def test_metrics_equal_scikit_learns(prepare, arrays, target):
    source = arrays(target=target, rows=1300)
    blueprint, rows = prepare(source, training={"epochs": 1})
    learner = Learner(blueprint)
    weights = learner.train(learner.initial()[0], rows, 0)
    outputs = learner.outputs(weights, rows.x)
    if target == "quantity":
        predicted = outputs[:, 0] * source.y.std() + source.y.mean()
        scorers = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    else:
        predicted = outputs.argmax(axis=1)
        scorers = {
            "accuracy": metrics.accuracy_score,
            "balanced_accuracy": metrics.balanced_accuracy_score,
            "f1": lambda *pair: metrics.f1_score(*pair, average="binary" if target == "rare" else "macro"),
        }
    expected = {name: scorer(source.y, predicted) for name, scorer in scorers.items()}
    losses = learner.evaluate(weights, rows)[1]
    assert (losses.dtype, losses.shape) == (np.float32, (1300,))
    assert learner.metrics(weights, rows) == pytest.approx(expected | {"loss": losses.mean()}, rel=1e-4)


@pytest.mark.parametrize("target", ["classes", "quantity"])
def test_wrecked_weights_give_a_loss_that_is_not_finite(prepare, arrays, target):
    blueprint, rows = prepare(arrays(target=target))
    learner = Learner(blueprint)
    weights = {name: tensor * np.float32(1e30) for name, tensor in learner.initial()[0].items()}
    assert not np.isfinite(learner.evaluate(weights, rows)[1]).any()
    assert learner.metrics(weights, rows)[blueprint.data_schema.default_metric] in (0, np.inf)


def test_the_default_cnn1d_has_the_documented_layers(prepare, arrays):
    tensors = Learner(prepare(arrays(target="rare"), {"kind": "cnn1d"})[0]).manifest.tensors
    shapes = [spec.shape for name, spec in tensors.items() if name.endswith("weight")]
    assert shapes == [(16, 1, 3), (32, 16, 3), (32, 160), (2, 32)]


@pytest.mark.parametrize("kind, shape", [("cnn2d", (5,)), ("lstm", (3, 8, 8))])
def test_a_network_that_does_not_suit_the_data_is_refused(prepare, arrays, kind, shape):
    with pytest.raises(InputError, match=f"'{kind}' takes"):
        Learner(prepare(arrays(shape), {"kind": kind})[0])


def test_training_leaves_the_slow_imports_alone(prepare, arrays):
    blueprint, _ = prepare(arrays(), {"kind": "lstm"})
    script = f"""
import sys, numpy as np
from bgfl.learning.learner import Blueprint, Learner, Rows
learner = Learner(Blueprint.from_bytes({blueprint.to_bytes()!r}))
rows = Rows(np.ones((3, 5), np.float32), np.arange(3))
learner.metrics(learner.train(learner.initial()[0], rows, 0), rows)
print(sorted({{"torch._dynamo", "sklearn", "pandas", "onnx"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
