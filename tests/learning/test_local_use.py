"""predict, evaluate and tune, and the approval of a folder's code."""

import contextlib
import io
import json
import os
import pty
import shutil
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from typer.testing import CliRunner

from bgfl import TrainedModel
from bgfl.cli.main import app
from bgfl.learning.export import export_model
from bgfl.learning.learner import Learner
from bgfl.protocol.errors import InputError
from bgfl.protocol.learning_settings import ModelSettings
from bgfl.protocol.trust import UnapprovedCodeError
from bgfl.publisher.initial_model import model_code


def machines(rows=400, seed=0, limit=300):
    random = np.random.default_rng(seed)
    heat, load = random.normal(300, 2, rows).round(1), random.lognormal(0, 1, rows).round(2)
    noisy = heat + random.normal(0, 1, rows)
    return pd.DataFrame(
        {
            "heat": heat,
            "load": load,
            "town": random.choice(["Ayr", "Bude"], rows),
            "state": np.where(noisy > limit + 1, "hot", "fine"),
            "busy": np.where(load > 1, "yes", "no"),
            "wear": 1e4 * load,
            "gap": 1e-7 * (heat - 290),
        }
    )


@pytest.fixture
def export(table, prepare, provenance, tmp_path):
    def make(target="state", code=None):
        names = [target] if isinstance(target, str) else target
        source = table(machines()[["heat", "load", "town", *names]].to_csv(index=False), target=target)
        blueprint, rows = prepare(source, training={"epochs": 15}, target=target)
        learner = Learner(blueprint, code=code)
        export_model(tmp_path / "out", blueprint, learner.train(learner.initial()[0], rows, 0), {}, provenance, code)
        return tmp_path / "out"

    return make


@pytest.fixture
def typed(tmp_path):
    def run(command, folder, frame, *options):
        frame.to_csv(tmp_path / "new.csv", index=False)
        arguments = [command, folder, tmp_path / "new.csv", *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run


def test_evaluate_gives_scikit_learns_figures(export, typed):
    folder, new = export(), machines(seed=1)
    predicted = pd.read_csv(io.StringIO(typed("predict", folder, new).stdout))
    found = json.loads(typed("evaluate", folder, new, "--json").stdout)
    is_hot = new.state == "hot"
    expected = {
        "accuracy": metrics.accuracy_score(new.state, predicted.prediction),
        "roc_auc": metrics.roc_auc_score(is_hot, predicted.probability_hot),
        "average_precision": metrics.average_precision_score(is_hot, predicted.probability_hot),
        "precision_hot": metrics.precision_score(new.state, predicted.prediction, pos_label="hot"),
        "recall_fine": metrics.recall_score(new.state, predicted.prediction, pos_label="fine"),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    one_class = json.loads(typed("evaluate", folder, new[~is_hot], "--json").stdout)
    assert "recall_fine" in one_class and not {"roc_auc", "recall_hot"} & one_class.keys()


def test_predict_names_what_does_not_fit_and_is_otherwise_quiet(export, typed):
    folder, new = export(), machines(seed=2)
    assert typed("predict", folder, new).stderr == ""
    new.loc[:99, "heat"] -= 273.15
    new.loc[:199, "town"] = "Cork"
    heat, town = typed("predict", folder, new).stderr.splitlines()
    assert "'heat': 25% of the rows lie far outside" in heat and "'town': 50% of the rows" in town and "'Cork'" in town


def test_a_zip_and_a_frame_give_what_the_folder_and_the_file_do(export, typed, tmp_path):
    folder, new = export(), machines(9, seed=3).set_axis(range(10, 19))
    archive = shutil.make_archive(tmp_path / "download", "zip", tmp_path, "out")
    printed = typed("predict", folder, new).stdout
    assert typed("predict", archive, new).stdout == printed
    expected = pd.read_csv(io.StringIO(printed)).set_axis(new.index)
    pd.testing.assert_frame_equal(TrainedModel(archive).predict(new), expected, atol=1e-6, check_dtype=False)
    with pytest.raises(InputError, match="neither a model's folder nor a zip"):
        TrainedModel(tmp_path / "new.csv")


def test_tuning_fits_a_site_that_differs_and_says_so_in_the_card(export, typed, tmp_path):
    folder, tuned, unseen = export(), tmp_path / "tuned", machines(seed=5, limit=297)
    result = json.loads(typed("tune", folder, machines(seed=4, limit=297), "--out", tuned, "--json").stdout)
    assert result["rows"] + result["held_out"] == 400 and result["after"]["loss"] < result["before"]["loss"]
    before, after = (TrainedModel(each).evaluate(unseen)["accuracy"] for each in (folder, tuned))
    assert after > before + 0.2
    assert "not the weights on the chain" in (tuned / "MODEL_CARD.md").read_text()
    with pytest.raises(InputError, match="already holds a model"):
        typed("tune", folder, unseen, "--out", folder)


def test_several_quantities_each_keep_their_own_unit(export):
    model, new = TrainedModel(export(["wear", "gap"])), machines(seed=6)
    predicted, found = model.predict(new[["heat", "load", "town"]]), model.evaluate(new)
    for name in ("wear", "gap"):
        assert found[f"r2_{name}"] == pytest.approx(metrics.r2_score(new[name], predicted[f"prediction_{name}"]), 1e-4)
        assert found[f"r2_{name}"] > 0.95


def test_several_labels_each_get_an_answer(export):
    model, new = TrainedModel(export(["busy", "state"])), machines(seed=7)
    predicted, found = model.predict(new), model.evaluate(new)
    assert list(predicted) == ["prediction_busy", "probability_busy", "prediction_state", "probability_state"]
    pairs = (("busy", "yes"), ("state", "hot"))
    f1 = [metrics.f1_score(new[name], predicted[f"prediction_{name}"], pos_label=label) for name, label in pairs]
    assert found["f1"] == pytest.approx(np.mean(f1)) and min(f1) > 0.7


def test_the_card_says_what_is_predicted_from_what_and_which_way_is_better(export):
    card = (export() / "MODEL_CARD.md").read_text()
    assert "**state**, as one of 2 classes: fine, hot" in card and "columns: heat, load, town" in card
    assert "| accuracy | 0.9375 |  | higher |" in card


@pytest.fixture
def foreign(export, tmp_path):
    """A folder from someone else, whose code leaves a trace when it runs."""
    trace = tmp_path / "ran"
    code = f"import torch\nopen({str(trace)!r}, 'w').close()\ndef build_model(): return torch.nn.Linear(5, 2)".encode()
    folder = export(code=code)
    trace.unlink()
    return folder, trace, sha256(code).hexdigest()


def test_no_command_runs_a_folders_code_until_it_is_approved(foreign, typed, tmp_path):
    folder, trace, digest = foreign
    attempts = [
        lambda: typed("predict", folder, machines()),
        lambda: typed("evaluate", folder, machines(), "--approve", "0" * 64),
        lambda: typed("tune", folder, machines(), "--out", tmp_path / "tuned"),
        lambda: CliRunner().invoke(app, ["onnx", str(folder)], catch_exceptions=False),
        lambda: model_code(ModelSettings(start_from=str(folder))),
    ]
    for attempt in attempts:
        with pytest.raises(UnapprovedCodeError, match=f"--approve {digest}"):
            attempt()
    assert not trace.exists()
    assert typed("predict", folder, machines(), "--approve", digest.upper()).stdout.startswith("prediction,")
    assert trace.exists()


def test_code_that_the_user_has_supplied_needs_no_approval(foreign, tmp_path):
    folder, trace, digest = foreign
    model_code(ModelSettings(file=str(shutil.copy(folder / "exported_model.py", tmp_path / "mine.py"))))
    TrainedModel(folder)
    assert trace.exists() and next((tmp_path / "state").rglob(digest))


@pytest.mark.parametrize("answer", ["y", ""])
def test_a_terminal_is_asked(foreign, monkeypatch, answer):
    folder, trace, _ = foreign
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "r+b", 0) as user, os.fdopen(theirs) as keys, os.fdopen(os.dup(theirs), "w") as screen:
        user.write(f"{answer}\n".encode())
        with monkeypatch.context() as patch, contextlib.suppress(UnapprovedCodeError):
            patch.setattr("sys.stdin", keys)
            patch.setattr("sys.stderr", screen)
            TrainedModel(folder)
    assert trace.exists() == (answer == "y")
