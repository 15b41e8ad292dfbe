import csv
import io
import json
import sys

import numpy as np
import pandas as pd
import pytest

from bgfl.data.preprocessing import encode
from bgfl.data.sources import source_of
from bgfl.learning.approval import approve
from bgfl.learning.export import export_model, load_export
from bgfl.learning.learner import Learner
from bgfl.learning.onnx_export import export_onnx
from bgfl.learning.predict import predict
from bgfl.protocol.errors import InputError
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.task import code_digest
from bgfl.publisher.drafting import draft_task

OWN = b"""
from torch import nn
def build_model(shape, outputs):
    first = nn.Linear(shape[0], 8).requires_grad_(False)
    return nn.Sequential(first, nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, outputs))
"""


def plant(rows=60):
    random = np.random.default_rng(0)
    heat = random.normal(70, 10, rows).round(2)
    columns = {
        "pump": np.arange(rows) % 3,
        "when": pd.date_range("2024-01-01", periods=rows, freq="53h"),
        "heat": np.where(np.arange(rows) % 9, heat, np.nan),
        "make": random.choice(["Ada", "Bea"], rows),
        "state": np.where(heat > 70, "Too hot", "007"),
        "wear": 1000 + 3 * heat,
    }
    return pd.DataFrame(columns)


@pytest.fixture
def exported(prepare, provenance, tmp_path):
    def export(source, code=None, model=None, **data):
        approve([code_digest(code)] if code else [])
        blueprint, rows = prepare(source, model, {"epochs": 20}, **data)
        learner = Learner(blueprint, code=code)
        weights, frozen = learner.initial()
        export_model(tmp_path / "out", blueprint, learner.train(weights, rows, 0), frozen, provenance, code)
        return tmp_path / "out"

    return export


@pytest.fixture
def run_onnx(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")  # it reports to its maker unless this is set before the import
    onnxruntime = pytest.importorskip("onnxruntime")

    def run(folder, inputs):
        session = onnxruntime.InferenceSession(export_onnx(folder), providers=["CPUExecutionProvider"])
        return session.run(None, inputs)[0]

    return run


def predictions(folder, content, name="new.csv"):
    file = folder.parent / name
    if content is not None:
        file.write_text(content)
    predict(folder, file, out := io.StringIO(), warn=print)
    return pd.DataFrame(csv.DictReader(io.StringIO(out.getvalue())))


def numbers_in(predicted):
    shares = predicted.filter(like="probability")
    return (predicted if shares.empty else shares).astype(float).to_numpy()


def by_the_description(folder, frame):
    """What a user of the weights alone would write from preprocessing.json."""
    description, inputs = json.loads((folder / "preprocessing.json").read_text()), []
    for feature in description["features"]:
        cells = frame[feature["column"]]
        if cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0)) / pd.Timedelta(days=1)
        match feature["rule"]:
            case "number" | "days":
                scaled = (cells - feature["mean"]) / feature["scale"]
                inputs.append(scaled.clip(-description["clip"], description["clip"]).fillna(0))
            case "is_missing":
                inputs.append(cells.isna())
            case "equals":
                inputs.append(cells == feature["value"])
            case "other":
                inputs.append(~cells.isin([other.get("value") for other in description["features"]]))
            case wave:
                inputs.append({"sine": np.sin, "cosine": np.cos}[wave](2 * np.pi * cells / feature["period"]))
    return np.column_stack(inputs)


def raw_columns(folder, frame):
    """What a user of the ONNX file would feed it."""
    description, inputs = json.loads((folder / "preprocessing.json").read_text()), {}
    for column in description["columns"]:
        cells = frame[column["name"]]
        if cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0)).dt.total_seconds()
        is_text = column["type"] == "string"
        inputs[column["name"]] = cells.fillna("").astype(str).to_numpy(object) if is_text else cells.to_numpy(float)
    if window := description.get("window"):
        units = frame[window["unit"]]
        before = [np.flatnonzero(units[: row + 1] == unit) for row, unit in enumerate(units)]
        rows = np.array([np.pad(rows, (window["rows"], 0), "edge")[-window["rows"] :] for rows in before])
        return {name: values[rows] for name, values in inputs.items()}
    return inputs


def unusual_rows():
    new = plant(17)
    new["make"] = ["Cy", " ADA ", "bea", None, *new.make[4:]]
    new.loc[5:7, "heat"] = [-200, 1e9, np.inf]
    return new


def test_the_description_gives_the_networks_inputs(table, exported):
    folder, new = exported(table(plant().to_csv(index=False), target="state"), target="state"), plant(17)
    rows = encode(table(new.to_csv(index=False), target="state"), load_export(folder).blueprint.data_schema)
    np.testing.assert_allclose(by_the_description(folder, new).astype(float), rows.x, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "state", "categories": "pump", "missing": -200},
        {"target": ["wear", "pump"]},
        {"target": "state", "code": OWN},
        {"target": "state", "unit": "pump", "window": 4, "model": {"kind": "cnn1d"}},
        pytest.param({"target": "wear", "unit": "pump", "time": "when", "window": 4}, marks=pytest.mark.long),
    ],
    ids=["classes", "quantities", "own", "cnn1d", "lstm"],
)
def test_onnxruntime_on_raw_columns_matches_predict(table, exported, run_onnx, options):
    folder = exported(table(plant().to_csv(index=False), target=options["target"]), **options)
    new = unusual_rows().drop(columns=options["target"])
    expected = numbers_in(predictions(folder, new.to_csv(index=False)))
    np.testing.assert_allclose(run_onnx(folder, raw_columns(folder, new)), expected, rtol=1e-4, atol=1e-5)
    assert sys.prefix.encode() not in (folder / "model.onnx").read_bytes()


def test_a_balanced_model_finds_the_rare_class_and_still_gives_its_true_chance(provenance, run_onnx, tmp_path):
    import onnxruntime

    random = np.random.default_rng(0)
    heat = random.uniform(0, 100, 6000)
    frame = pd.DataFrame({"heat": heat, "broken": np.where(random.random(6000) < 0.3 * (heat > 80), "yes", "no")})
    settings = TaskSettings().changed({"data.target": "broken", "training.batch_size": 500, "training.epochs": 10})
    draft, folder = draft_task(settings, source_of(frame, settings.data)), tmp_path / "out"
    learner = draft.start.learner
    export_model(folder, learner.blueprint, learner.train(draft.start.weights, draft.validation, 0), {}, provenance)
    predicted = predictions(folder, frame.to_csv(index=False))
    chances = numbers_in(predicted)
    assert chances[heat > 85, 1].mean() == pytest.approx(0.3, abs=0.05) and chances[heat < 70, 1].max() < 0.02
    assert {*predicted.prediction[heat > 85]} == {"yes"}
    np.testing.assert_allclose(run_onnx(folder, {"heat": heat}), chances, atol=1e-5)
    (labels,) = onnxruntime.InferenceSession(folder / "model.onnx").run(["prediction"], {"heat": heat})
    assert labels.tolist() == predicted.prediction.tolist()


def test_a_column_may_have_any_name(table, exported, run_onnx):
    names = {"heat": "x", "make": "probabilities", "wear": "linear [°C]"}
    frame = plant().assign(late=np.arange(60) % 2).rename(columns=names)
    folder = exported(table(frame.to_csv(index=False), target=["state", "late"]), target=["state", "late"])
    expected = numbers_in(predictions(folder, frame.to_csv(index=False)))
    np.testing.assert_allclose(run_onnx(folder, raw_columns(folder, frame)), expected, atol=1e-5)


LAYERS = b"""
from torch import nn
from torch.nn.utils import parametrizations, spectral_norm, weight_norm
def build_model(shape, outputs):
    attention = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    norms = (parametrizations.weight_norm, parametrizations.spectral_norm, weight_norm, spectral_norm)
    front = nn.Unflatten(1, (shape[0], 1)), nn.Linear(1, 4), attention
    return nn.Sequential(*front, *(norm(nn.Linear(4, 4)) for norm in norms), nn.Flatten(), nn.Linear(20, outputs))
"""


@pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
@pytest.mark.parametrize("shape, code", [((9, 9, 3), None), ((5,), LAYERS)], ids=["image", "attention and norms"])
def test_onnxruntime_matches_predict_on_arrays(arrays, exported, run_onnx, tmp_path, shape, code):
    folder = exported(source := arrays(shape), code)
    np.savez(tmp_path / "new.npz", x=source.x)
    answers = run_onnx(folder, {"x": source.x.astype(np.float32)})
    np.testing.assert_allclose(answers, numbers_in(predictions(folder, None, "new.npz")), atol=1e-4)


@pytest.mark.parametrize(
    "factor, message",
    [("2 if x.sum() > 0 else 1", "converting the model to ONNX"), ("len(calls)", "as ONNX the model gives other")],
)
def test_a_model_that_onnx_would_get_wrong_is_refused(arrays, exported, factor, message):
    code = f"""
from torch import nn
calls = []
class Net(nn.Linear):
    def forward(self, x):
        calls.append(1)
        return super().forward(x) * ({factor})
def build_model(): return Net(5, 3)
"""
    folder = exported(arrays(), code.encode())
    with pytest.raises(InputError, match=message):
        export_onnx(folder)
    assert not (folder / "model.onnx").exists()


def test_predictions_have_the_users_labels_and_one_row_for_each_row(table, exported):
    frame = plant()
    folder = exported(table(frame.to_csv(index=False), target="state"), target="state")
    predicted = predictions(folder, frame.assign(state=[None, "new"] * 30).to_csv(index=False))
    assert list(predicted.columns) == ["prediction", "probability_007", "probability_Too hot"]
    assert (predicted.prediction == frame.state).mean() > 0.9
    np.testing.assert_allclose(numbers_in(predicted).sum(axis=1), 1, atol=1e-5)
    assert predictions(folder, frame.drop(columns="state").to_csv(index=False, sep=";", decimal=",")).equals(predicted)


def test_a_file_with_no_header_may_lack_the_target(table, exported):
    folder = exported(table("a,0.1,1\nb,0.9,7\n" * 10), target="column1")
    assert predictions(folder, "0.9,7\n0.1,1\n").prediction.tolist() == ["b", "a"]


def test_labels_stay_text_in_a_spreadsheet_and_in_the_card(table, exported):
    content = "x,y\n" + "0,=1+1\n3.5,-1\n6,<b>|\n9,@sum\n" * 30
    folder = exported(table(content, target="y"), target="y")
    assert predictions(folder, content).prediction[:4].tolist() == ["'=1+1", "-1", "<b>|", "'@sum"]
    card = (folder / "MODEL_CARD.md").read_text()
    assert all(words in card for words in (r"\<b\>\|", "bafkreiexample", "0x7a7a", "0.9375", "| 0xabc | 1,200 |"))


def test_an_export_replaces_an_earlier_one_and_spares_the_users_model_file(arrays, exported):
    folder = exported(arrays())
    (folder / "model.onnx").touch()
    (folder / "model.py").write_text("mine")
    exported(arrays(), OWN)
    assert (folder / "model.py").read_text() == "mine" and not (folder / "model.onnx").exists()
    assert load_export(folder).code == OWN


def test_weights_that_were_changed_are_refused(arrays, exported):
    weights = exported(arrays()) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\0")
    with pytest.raises(InputError, match="is not the file"):
        load_export(weights.parent)
