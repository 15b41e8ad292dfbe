"""A model file's own train and evaluate, folders of code, and Flower clients."""

import logging
import pickle
import traceback
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from bgfl import TrainedModel
from bgfl.data.code_bundle import read_code
from bgfl.data.model_file import ModelError, TrainingCodeError, run_model_file
from bgfl.data.packages import MissingPackageError, check_packages
from bgfl.data.preprocessing import encode
from bgfl.data.rows import Rows
from bgfl.data.sources import read_source
from bgfl.learning.export import export_model
from bgfl.learning.learner import Learner, TrainingDivergedError
from bgfl.node.joining import CannotJoinError, check_can_follow
from bgfl.node.privacy import check_terms
from bgfl.node.site import Site
from bgfl.protocol.errors import InputError, ProtocolError
from bgfl.protocol.merging import Changes, change_between
from bgfl.protocol.screening.rule import RULE, screen
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.task import Specification
from bgfl.protocol.verdicts import Verdict
from bgfl.publisher.drafting import draft_task
from bgfl.publisher.initial_model import model_code
from bgfl.testbed.dividing import divide
from bgfl.verify.probes import Prober, ValidationScorer
from tests.harness import blobs

PRELUDE = """
import numpy as np, pandas as pd, torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset
cross_entropy = nn.functional.cross_entropy
def arrays(path):
    with np.load(path) as file:
        return torch.tensor(file["x"]), torch.tensor(file["y"])
"""
LINEAR = "def build_model(): return nn.Linear(6, 3)\n"
LOOP = """
def train(model, rows, step):
    optimizer = torch.optim.SGD(model.parameters(), step.parameters.get("rate", 0.3))
    for batch in batches(rows):
        optimizer.zero_grad()
        cross_entropy(*run(model, batch)).backward()
        optimizer.step()
"""
SCORE = """
def evaluate(model, rows):
    logits, y = map(torch.cat, zip(*(run(model, batch) for batch in batches(rows))))
    return {"loss": cross_entropy(logits, y), "score": (logits.argmax(1) == y).float().mean()}
"""
PAIRS = """
def batches(rows): return DataLoader(rows, 16)
def run(model, batch): return model(batch[0]), batch[1]
"""
TWO_INPUTS = """
class Net(nn.Linear):
    def forward(self, left, right):
        logits = super().forward(torch.cat([left, right], 1))
        return logits, logits.sum(1)
def build_model(): return Net(6, 3)
class Halves(Dataset):
    def __init__(self, path): self.x, self.y = arrays(path)
    def __len__(self): return len(self.y)
    def __getitem__(self, row): return {"left": self.x[row, :3], "right": self.x[row, 3:].numpy()}, int(self.y[row])
def load_data(path): return Halves(path)
def batches(rows): return DataLoader(rows, 16)
def run(model, batch): return model(**batch[0])[0], batch[1]
"""
FORMS = {
    "encoded": LINEAR + PAIRS,
    "dataset": LINEAR + PAIRS + "def load_data(path): return TensorDataset(*arrays(path))",
    "two inputs": TWO_INPUTS,
    "iterable": LINEAR
    + PAIRS
    + """
class Flow(IterableDataset):
    def __init__(self, path): self.path = path
    def __iter__(self): return zip(*arrays(self.path))
def load_data(path): return Flow(path)
""",
    "tuple": LINEAR
    + """
def load_data(path): return tuple(part.numpy() for part in arrays(path))
def batches(rows): return zip(*(torch.from_numpy(part).split(16) for part in rows))
def run(model, batch): return model(batch[0]), batch[1]
""",
    "frame": LINEAR
    + """
def load_data(path): return pd.DataFrame(arrays(path)[0].numpy()).add_prefix("x").assign(y=arrays(path)[1].numpy())
def batches(rows): return torch.tensor(rows.to_numpy("float32")).split(16)
def run(model, batch): return model(batch[:, :6]), batch[:, 6].long()
""",
}
CLIENT = """
import flwr as fl
from flwr.common import Context, NDArrays

class Client(fl.client.NumPyClient):
    def __init__(self, path):
        self.x, self.y = (part.numpy() for part in arrays(path))
    def get_parameters(self, config) -> NDArrays:
        return [np.zeros((6, 3))]
    def shares(self, weights):
        return torch.tensor(self.x @ weights).softmax(1).numpy()
    def fit(self, parameters, config):
        (weights,) = parameters
        for _ in range(5):
            weights -= config.get("rate", 0.5) * self.x.T @ (self.shares(weights) - np.eye(3)[self.y]) / len(self.y)
        return [weights], len(self.y), {}
    def evaluate(self, parameters, config):
        from sklearn.metrics import log_loss
        shares = self.shares(parameters[0])
        return log_loss(self.y, shares), len(self.y), {"score": (shares.argmax(1) == self.y).mean(), "site": "a"}

app = fl.client.ClientApp(client_fn=lambda context: Client("rows.npz").to_client())
def make_client(path): return Client(path).to_client()
"""


@pytest.fixture
def task(tmp_path):
    """The draft of a task with this code, each site's rows as its node would read them, and the test rows."""

    def make(code, nodes=2, partition="iid", **changes):
        x, y = blobs(900)
        np.savez(tmp_path / "rows.npz", x=x, y=y)
        (tmp_path / "model.py").write_text(PRELUDE + code)
        changes = {name.replace("__", "."): value for name, value in changes.items()}
        settings = TaskSettings().changed({"model.file": str(tmp_path / "model.py"), **changes})
        code = model_code(settings.model)
        division = divide(
            settings, read_source(tmp_path / "rows.npz", settings.data, code), None, None, partition, nodes
        )
        draft = draft_task(division.settings, division.validation)
        files = [share.write(tmp_path / f"share-{index}") for index, share in enumerate(division.shares)]
        shares = [encode(read_source(file, draft.schema.data, code), draft.schema) for file in files]
        return draft, shares, encode(division.test, draft.schema)

    return make


def at_a_node(draft):
    blueprint = type(draft.start.learner.blueprint).from_bytes(draft.start.learner.blueprint.to_bytes())
    return Learner(blueprint, code=draft.start.code), Rows.from_tensors(draft.validation.to_tensors())


@pytest.mark.parametrize("form", [*FORMS, "client"])
def test_own_code_trains_and_scores_whatever_it_reads(task, form):
    draft, shares, test = task(CLIENT if form == "client" else FORMS[form] + LOOP + SCORE, metric="score")
    learner, validation = at_a_node(draft)
    assert sum(map(len, (*shares, test, draft.validation))) == 900
    trained = learner.train(draft.start.weights, shares[0], seed=0)
    scores = learner.metrics(trained, validation)
    assert (
        scores.keys() == {"loss", "score"} and scores["score"] > 0.75 and learner.metrics(trained, test)["score"] > 0.75
    )
    assert scores == pytest.approx(draft.start.learner.metrics(trained, draft.validation))
    assert draft.schema.own.takes_x == (form not in ("two inputs", "frame", "client"))


def test_shared_examples_hold_no_other_rows_and_no_code(task):
    draft, shares, _ = task(TWO_INPUTS + LOOP + SCORE)
    tensors = draft.validation.to_tensors()
    held, kept = (rows.given.open()[0][0]["left"].numpy().tobytes() for rows in (draft.validation, shares[0]))
    assert held in tensors["given"].tobytes() and kept not in tensors["given"].tobytes()
    with pytest.raises(ProtocolError, match="cannot be read"):
        Rows.from_tensors(tensors | {"given": np.frombuffer(pickle.dumps(print, 2), np.uint8)})
    with pytest.raises(ProtocolError, match="cannot name a file"):
        Rows.from_tensors({"x": tensors["x"], "y": tensors["y"], "files/rows/../../a": np.zeros(1, np.uint8)})


def test_a_step_tells_the_round_and_the_parameters_and_keeps_a_sites_state(task):
    code = """
def train(model, rows, step):
    step.state["steps"] = step.state.get("steps", 0) + 1
    model.bias.data = torch.tensor([step.round / step.rounds, step.state["steps"], step.parameters["a"]["b"]])
"""
    draft, shares, _ = task(LINEAR + code, stop__rounds=4, parameters__a__b=7)
    learner, _ = at_a_node(draft)
    biases = [learner.train(draft.start.weights, shares[0], 0, round=number)["bias"].tolist() for number in (1, 3)]
    assert biases == [[0.25, 1, 7], [0.75, 2, 7]]


def test_a_loader_may_have_workers_and_a_frozen_norm_stays_frozen(task):
    code = TWO_INPUTS + LOOP + SCORE
    code += """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.head = nn.BatchNorm1d(3).requires_grad_(False), nn.Linear(3, 3)
    def forward(self, left, right): return [self.head(self.norm(left))]
def build_model(): return Net()
def batches(rows): return DataLoader(rows, 64, num_workers=int(len(rows) > 300))
"""
    draft, shares, _ = task(code)
    learner, _ = at_a_node(draft)
    trained = learner.train(draft.start.weights, shares[0], 0)
    assert not np.array_equal(trained["head.bias"], draft.start.weights["head.bias"])
    assert not learner.module(trained).norm.running_mean.any()


def test_the_built_in_loop_draws_a_datasets_examples_anew_in_each_epoch(task):
    code = """
class Counted(Dataset):
    reads = 0
    def __init__(self, path): self.x, self.y = arrays(path)
    def __len__(self): return len(self.y)
    def __getitem__(self, row):
        self.reads += 1
        return self.x[row] + 0.1 * torch.randn(6), self.y[row]
def load_data(path): return Counted(path)
"""
    draft, (rows, _), test = task(code, training__epochs=5)
    assert not np.array_equal(rows.x[:3], rows.x[:3])
    assert draft.start.learner.metrics(draft.start.learner.train(draft.start.weights, rows, 0), test)["accuracy"] > 0.75


def rulings(draft, base, updates):
    learner, validation = at_a_node(draft)
    changes = Changes(learner.manifest, lambda seat: change_between(learner.manifest, base, updates[seat]))
    prober = Prober(ValidationScorer(validation, learner.evaluate), base, base, changes, 0)
    return screen(dict.fromkeys(updates, 100), prober.measure, {})


@pytest.mark.parametrize("scale", [1, 1e4, 1e-8])
def test_screening_by_the_loss_alone_drops_poison_and_keeps_sites_with_one_class(task, scale):
    score = SCORE.replace("cross_entropy(logits, y)", f"{scale} * cross_entropy(logits, y)")
    draft, shares, test = task(TWO_INPUTS + LOOP + score, nodes=3, partition="classes:1")
    learner = draft.start.learner
    base = learner.train(draft.start.weights, test, 0)
    updates = {seat: learner.train(base, rows, 0) for seat, rows in enumerate(shares)}
    for _ in range(3):
        updates = {seat: learner.train(updates[seat], rows, 0) for seat, rows in enumerate(shares)}
    updates[3] = {name: -3 * tensor for name, tensor in base.items()}
    found = rulings(draft, base, updates)
    assert [ruling.verdict == Verdict.HARMFUL for _, ruling in sorted(found.items())] == [False, False, False, True]


def test_a_client_whose_site_has_one_class_is_not_taken_for_a_poisoner(task):
    code = CLIENT.replace("range(5)", "range(300)")
    draft, shares, test = task(code, nodes=3, partition="classes:1", parameters__rate=3)
    learner = draft.start.learner
    base = learner.train(draft.start.weights, test, 0)
    updates = {seat: learner.train(base, rows, 0) for seat, rows in enumerate(shares)}
    assert max(learner.metrics(each, draft.validation)["loss"] for each in updates.values()) > 3 * np.log(3)
    found = rulings(draft, base, updates | {3: {"0": -10 * base["0"]}})
    assert [ruling.verdict == Verdict.HARMFUL for _, ruling in sorted(found.items())] == [False, False, False, True]


def test_weights_that_make_a_client_raise_are_ruled_out(task, caplog):
    draft, shares, _ = task(CLIENT)
    base, honest = draft.start.weights, draft.start.learner.train(draft.start.weights, shares[0], 0)
    with caplog.at_level(logging.WARNING), np.errstate(all="ignore"):
        found = rulings(draft, base, {1: honest, 2: {"0": np.full((6, 3), 1.7e308)}})
    assert (found[1].verdict, found[2].verdict) == (Verdict.HELPFUL, Verdict.HARMFUL)
    assert "cannot be scored" in caplog.text


@pytest.mark.parametrize(
    "code, changes, message",
    [
        (LINEAR + "def train(model, loader, optimizer, epochs): ...", {}, r"called as train\(model, rows, step\)"),
        (LINEAR + "def train(model, rows, step): return nn.Linear(6, 3)", {}, "must train in place"),
        (LINEAR + "def evaluate(model, rows): return 0.5", {}, 'named "loss"'),
        (LINEAR + "def evaluate(model, rows): return {'loss': torch.rand(())}", {}, "another loss for the same rows"),
        (LINEAR + "def load_data(path): return DataLoader(arrays(path)[0])", {}, "the Dataset itself"),
        (TWO_INPUTS + LOOP, {}, "needs all of"),
        (FORMS["encoded"] + LOOP + SCORE, {"metric": "f1"}, "use loss or score"),
        (FORMS["encoded"] + LOOP, {"privacy__epsilon": 1}, "cannot account for"),
        (FORMS["encoded"] + LOOP, {"split": 2}, "takes the built-in loop"),
        (CLIENT.replace("return [weights]", "return [weights.T]"), {}, r"shapes \[\(3, 6\)\], not"),
        (LINEAR, {"model__packages": ["numpy<1", "pandas", "no-such-package"]}, "lacks numpy<1, no-such-package,"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_code_that_cannot_work_is_refused_before_publishing(task, code, changes, message):
    with pytest.raises(InputError, match=message):
        task(code, **changes)


@pytest.mark.parametrize("name, meant", [("trian", "train"), ("fit", "train"), ("test_model", "evaluate")])
def test_a_function_with_nearly_the_right_name_gets_a_warning(task, name, meant):
    draft, _, _ = task(f"{LINEAR}def {name}(model): ...\ndef get_data(): ...\nget_data()")
    (warning,) = [note for note in draft.start.notes if note.startswith("Warning")]
    assert f"'{name}'" in warning and f"{meant}(model, rows" in warning


def test_a_folder_of_code_imports_its_own_files_and_blames_the_right_line(tmp_path):
    files = {
        "model.py": "import json\nfrom app.nets import width\nimport app.tools.sums\n"
        "def build_model(): return json.NAME, width(), app.tools.sums.Sum()\ndef loss(a, b): app.tools.sums.fail()",
        "json.py": "\ufeffNAME = 'mine'",
        "app/__init__.py": "BASE = 3",
        "app/nets.py": "from . import BASE\ndef width():\n    from .tools import sums\n    return sums.twice(BASE)",
        "app/tools/sums.py": "class Sum: ...\ndef twice(n): return 2 * n\ndef fail():\n    return 1 / 0",
        ".venv/secret.py": "SECRET",
        "rows.csv": "SECRET",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    code = read_code(tmp_path)
    functions = run_model_file(code)
    name, width, instance = functions["build_model"]()
    assert (name, width, type(pickle.loads(pickle.dumps(instance)))) == ("mine", 6, type(instance))
    assert b"SECRET" not in code
    with pytest.raises(ModelError, match=r"app/tools/sums\.py, line 4: loading it raised ZeroDivisionError") as raised:
        run_model_file(code.replace(b"def loss(a, b): ", b""))
    assert "return 1 / 0" in "".join(traceback.format_exception(raised.value))


def test_an_import_that_a_site_lacks_is_named_although_the_task_did_not_list_it():
    with pytest.raises(MissingPackageError, match="lacks the module no_such_module"):
        check_packages([], b"import no_such_module")


def test_a_site_declines_a_package_that_it_lacks_and_a_private_task_with_a_loop(task, tmp_path):
    """The specifications are those of a publisher who has skipped the checks."""
    draft, _, _ = task(FORMS["encoded"] + LOOP)
    dataset = {"path": tmp_path, "publishers": ["*"], "budget": {"epsilon": 8}}
    site = Site(folder=tmp_path, datasets={"default": dataset}, trust={"publishers": ["0xa"]})
    settings = draft.settings.changed({"privacy.epsilon": 1, "model.packages": ["no-such-package>=2"]})
    published = {
        "manifest": draft.start.learner.manifest,
        "frozen": None,
        "code": draft.start.code.decode(),
        "keys": {},
    }
    specification = Specification(settings=settings, data_schema=draft.schema, screening_rule=RULE, **published)
    label = draft.label.model_copy(update={"privacy": settings.privacy.guarantee})
    on_chain = SimpleNamespace(publisher="0xa", label=label)
    with pytest.raises(CannotJoinError, match="it lacks no-such-package>=2"):
        check_can_follow(site, on_chain, specification)
    with pytest.raises(CannotJoinError, match="cannot account for the privacy"):
        check_terms(site, on_chain, specification)


def test_a_fault_on_a_sites_rows_has_its_line_and_a_type_that_says_what_failed(task):
    code = "def train(model, rows, step):\n    model.bias.data += 1\n    assert len(rows) < 300, 'patient 17'"
    draft, shares, _ = task(LINEAR + code)
    with pytest.raises(TrainingCodeError, match=r"line 12: train.* raised AssertionError: patient 17"):
        draft.start.learner.train(draft.start.weights, shares[0], 0)


@pytest.mark.parametrize(
    "code, changes",
    [
        (LINEAR, {"training__learning_rate": 1e4}),
        ("def load_data(path): return arrays(path)", {"training__learning_rate": 50}),
        (TWO_INPUTS + LOOP + SCORE, {"parameters__rate": 1e4}),
        (CLIENT, {"parameters__rate": -1e3}),
    ],
    ids=["linear", "mlp", "loop", "client"],
)
def test_training_that_diverges_is_told_from_training_that_works(task, code, changes):
    for wanted, diverges in (({}, False), (changes, True)):
        draft, (rows, _), _ = task(code, **wanted)
        learner, base = draft.start.learner, draft.start.weights
        try:
            learner.check_converging(base, learner.train(base, rows, 0), rows)
        except TrainingDivergedError:
            assert diverges
        else:
            assert not diverges


def test_only_the_code_can_predict_where_it_prepares_the_inputs_itself(task, provenance, tmp_path):
    def predictions(code):
        start = task(code)[0].start
        export_model(tmp_path / "out", start.learner.blueprint, start.weights, {}, provenance, start.code)
        return TrainedModel(tmp_path / "out").predict(tmp_path / "rows.npz")

    code = FORMS["dataset"].replace("model(batch[0])", "model(batch[0] / 255)") + LOOP + SCORE
    with pytest.raises(ModelError, match=r"has no predict\(model, rows\)"):
        predictions(code)
    found = predictions(code + "def predict(model, rows): return {'label': rows.tensors[1]}")
    pd.testing.assert_frame_equal(found, pd.DataFrame({"label": blobs(900)[1]}))
