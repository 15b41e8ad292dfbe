from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch

from bgfl.data.preprocessing import encode
from bgfl.data.sources import read_source, source_from_arrays
from bgfl.learning.export import export_model
from bgfl.learning.learner import Learner
from bgfl.protocol.errors import DataError, InputError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import dump_tensors
from bgfl.publisher.initial_model import plan_blueprint, prepare_model

PRELUDE = "import torch\nfrom torch import nn\n"
LINEAR = "def build_model(input_shape, outputs):\n    return nn.Linear(input_shape[0], outputs)\n"
TOKENS = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(6, 8)
        self.fixed = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).requires_grad_(False)
        self.body = nn.Sequential(nn.LazyLinear(8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1))
        self.unused = nn.Linear(1, 1)
        self.head = nn.Linear(8, 6, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, x):
        return self.head(self.body(self.fixed(self.embedding(x.long())[:, -1])))

def build_model():
    print("built")
    return Net()
"""


def tokens(rows=193):
    x = np.random.default_rng(0).integers(6, size=(rows, 4))
    return source_from_arrays(x, (x[:, -1] + 1) % 6)


@pytest.fixture
def start(tmp_path):
    """What a publisher would start a task from, and the source's rows."""

    def make(source, code=None, **changes):
        if code is not None:
            (tmp_path / "model.py").write_text(PRELUDE + code)
            changes["model__file"] = str(tmp_path / "model.py")
        settings = TaskSettings().changed({name.replace("__", "."): value for name, value in changes.items()})
        blueprint = plan_blueprint(settings, source)
        rows = encode(source, blueprint.data_schema)
        return prepare_model(blueprint, 0, rows), rows

    return make


def test_embeddings_batch_norm_dropout_tied_and_frozen_layers_train(start, capsys):
    begun, rows = start(tokens(), TOKENS, data__scale=False, training__epochs=8, training__learning_rate=0.02)
    roles = {name: spec.role for name, spec in begun.learner.manifest.tensors.items()}
    assert (roles["head.weight"], roles["body.1.running_mean"], roles["fixed.1.running_mean"]) == (
        "tied",
        "buffer",
        "frozen",
    )
    assert not any(name.startswith(("fixed", "head")) for name in begun.weights)

    def train(_):
        node = Learner(begun.learner.blueprint, seed=5, frozen=begun.frozen, code=begun.code)
        trained = node.train(begun.weights, rows, seed=1)
        state = node.module(trained).state_dict()
        assert all(np.array_equal(state[name], tensor) for name, tensor in begun.frozen.items())
        return trained

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(train, range(2))
    assert dump_tensors(first) == dump_tensors(second)
    assert first["body.1.num_batches_tracked"] == 8 * 6
    assert begun.learner.metrics(first, rows)["accuracy"] == 1
    begun.learner.manifest.check(begun.learner.train(first, rows.take([0]), seed=1))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("network", ["", LINEAR])
def test_an_own_loss_is_trained_and_scored(start, arrays, network, reduction):
    code = f"{network}def loss(outputs, y):\n    return nn.functional.l1_loss(outputs, y + 3, reduction='{reduction}')"
    begun, rows = start(arrays(target="quantity"), code, training__epochs=40, training__learning_rate=0.05)
    trained = begun.learner.train(begun.weights, rows, 0)
    outputs, losses = begun.learner.outputs(trained, rows.x)[:, 0], begun.learner.evaluate(trained, rows)[1]
    assert outputs.mean() == pytest.approx(3, abs=0.5)
    assert losses.shape == (70,) and losses.mean() == pytest.approx(np.abs(outputs - rows.y - 3).mean(), rel=1e-4)


def layer(forward):
    return f"""class Net(nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        return {forward}
def build_model(): return Net(5, 3)"""


@pytest.mark.parametrize(
    "code, message",
    [
        ("def build_model(:", "line 3: loading it raised SyntaxError"),
        ("import no_such_package", "line 3: .*No module named 'no_such_package'"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def make(): ...", "must define build_model"),
        ("def build_model(a, b, c): ...", r"build_model\(input_shape, outputs\) raised TypeError"),
        ("def build_model(): return nn.Linear", "must return a torch.nn.Module"),
        ("def build_model(): return nn.Linear(5, 3).requires_grad_(False)", "no parameter to train"),
        ("def build_model(): return nn.Linear(4, 3)", r"examples of shape \(5,\) raised RuntimeError"),
        ("def build_model(): return nn.Linear(5, 2)", r"gives shape \(5, 2\), not \(5, 3\)"),
        ("def build_model(): return nn.LSTM(5, 3)", "one tensor, not a tuple"),
        ("def build_model(): return nn.Linear(5, 3).bfloat16()", "has type bfloat16"),
        (layer("y / 0"), "not finite"),
        (layer("y.squeeze()"), r"for 1 rows the model gives shape \(3,\)"),
        (layer("y + torch.rand_like(y)"), "other outputs for the same rows"),
        (layer("y.round()"), "training does not change the model"),
        (layer("y.detach()"), "training on .* raised RuntimeError"),
        (layer("y + (0 * y).sqrt()"), "after one batch of training: tensor .* non-finite"),
        (layer("y if not self.training else oops"), "line 6: training on .* NameError"),
        (LINEAR + "def loss(outputs, y): return outputs", "one value for each row"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_broken_model_is_caught_before_publishing(start, arrays, code, message):
    with pytest.raises(InputError, match=message):
        start(arrays(), code)


@pytest.mark.parametrize(
    "returned",
    [
        "torch.eye(2), ['a', 'b']",
        "[([1, 0], 'a'), (torch.tensor([0, 1]), 'b')]",
        "__import__('pandas').DataFrame({'p': [1, 0], 'q': [0, 1], 'y': ['a', 'b']})",
    ],
)
def test_an_own_loader_reads_a_sites_path_but_not_a_share_that_was_saved(prepare, tmp_path, returned):
    code, data = (
        f"{PRELUDE}def load_data(path):\n    assert path.is_dir()\n    return {returned}".encode(),
        DataSettings(target="y"),
    )
    source = read_source(tmp_path, data, code)
    blueprint, rows = prepare(read_source(source.write(tmp_path / "share"), data, code), target="y")
    assert (blueprint.data_schema.classes, rows.x[:].tolist()) == (("a", "b"), [[1, -1], [-1, 1]])
    (tmp_path / "file").touch()
    with pytest.raises(DataError, match=r"line 4: load_data on .*file raised AssertionError"):
        read_source(tmp_path / "file", data, code)


def test_a_task_starts_from_the_tensors_of_a_file_that_fit(start, arrays, tmp_path):
    path = tmp_path / "w.safetensors"
    code = "def build_model(): return nn.Sequential(nn.Linear(5, 4).requires_grad_(False), nn.Linear(4, 3))"
    stored = {"0.weight": torch.full((4, 5), 0.5).bfloat16(), "0.bias": torch.ones(4), "1.weight": torch.ones(9, 4)}
    safetensors.torch.save_file(stored, path)
    begun, _ = start(arrays(), code, model__start_from=str(path))
    assert (begun.frozen["0.weight"] == 0.5).all() and (begun.learner.module(begun.weights)[0].bias == 1).all()
    assert "2 of 4 tensors" in begun.notes[1] and "'1.weight'" in begun.notes[1]
    with pytest.raises(InputError, match=r"no weights in .* have the name and shape"):
        start(arrays(), model__start_from=str(path))
    with pytest.raises(InputError, match="not a safetensors file"):
        start(arrays(), model__start_from=__file__)


@pytest.mark.parametrize("code, model", [(None, {"model__hidden": [7]}), (LINEAR, {})])
def test_a_task_goes_on_from_an_earlier_result_with_its_encoding(start, table, provenance, tmp_path, code, model):
    old = table("a,kind,y\n1,x,low\n2,z,mid\n9,w,high\n", target="y")
    first, old_rows = start(old, code, data__target="y", **model)
    trained = first.learner.train(first.weights, old_rows, 0)
    export_model(tmp_path / "out", first.learner.blueprint, trained, first.frozen, provenance, first.code)
    new = table("kind,A,y\nx,100,mid\nv,300,low\n", target="y")
    second, _ = start(new, data__target="y", model__start_from=str(tmp_path / "out"))
    rows = encode(old, second.learner.blueprint.data_schema)
    assert second.learner.metrics(second.weights, rows) == first.learner.metrics(trained, old_rows)


def test_a_table_gets_its_recipe_only_for_what_the_user_left_open(start, table, arrays):
    def training(source, **changes):
        return start(source, data__target="y", **changes)[0].learner.blueprint.training

    source, plain = table("a,y\n1,0\n2,1\n", target="y"), TaskSettings().training
    assert training(source).epochs_for(rows=100) == 8
    assert training(source, training__epochs=1).epochs_for(rows=40) == 1
    assert training(source, training__learning_rate=0.5).learning_rate == 0.5
    assert training(source, training__optimizer="sgd").weight_decay == 0
    assert training(arrays()) == plain.model_copy(update={"skewed_rate": 0.1})


def test_layers_past_the_limit_are_refused_before_they_are_made(start, arrays):
    with pytest.raises(InputError, match="exceed the limit"):
        start(arrays(), model__hidden=[10**6, 10**6])
