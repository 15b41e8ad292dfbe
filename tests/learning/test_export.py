import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from bgfl.learning.export import export_model, load_export
from bgfl.learning.learner import Learner
from bgfl.learning.onnx_export import export_onnx
from bgfl.learning.predict import predict
from bgfl.protocol.errors import InputError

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

    def run(folder, x):
        session = onnxruntime.InferenceSession(export_onnx(folder), providers=["CPUExecutionProvider"])
        return session.run(None, {"x": x.astype(np.float32)})[0]

    return run


def predictions(folder, content, name="new.csv"):
    file = folder.parent / name
    if content is not None:
        file.write_text(content)
    predict(folder, file, out := io.StringIO())
    return pd.DataFrame(csv.DictReader(io.StringIO(out.getvalue())))


def numbers_in(predicted):
    return predicted.iloc[:, min(1, predicted.shape[1] - 1) :].astype(float).to_numpy()


def by_the_description(folder, frame):
    """What a user of the ONNX file would write from preprocessing.json."""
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
    x = np.column_stack(inputs)
    if window := description.get("window"):
        before = [
            np.flatnonzero(frame[window["unit"]][: row + 1] == unit) for row, unit in enumerate(frame[window["unit"]])
        ]
        x = x[[np.pad(rows, (window["rows"], 0), "edge")[-window["rows"] :] for rows in before]]
    return x


@pytest.mark.parametrize(
    "options",
    [
        {"target": "state"},
        {"target": "wear"},
        {"target": "state", "code": OWN},
        {"target": "wear", "unit": "pump", "time": "when", "window": 4},
        {"target": "state", "unit": "pump", "window": 4, "model": {"kind": "cnn1d"}},
    ],
    ids=["classes", "quantity", "own", "lstm", "cnn1d"],
)
def test_onnxruntime_fed_by_the_description_matches_predict(table, exported, run_onnx, options):
    folder = exported(table(plant().to_csv(index=False), target=options["target"]), **options)
    new = plant(17).replace({"Bea": "Cy"}).drop(columns=options["target"])
    expected = numbers_in(predictions(folder, new.to_csv(index=False)))
    np.testing.assert_allclose(run_onnx(folder, by_the_description(folder, new)), expected, rtol=1e-5, atol=1e-5)


def test_onnxruntime_matches_predict_on_images(arrays, exported, run_onnx, tmp_path):
    folder = exported(source := arrays((9, 9, 3)))
    np.savez(tmp_path / "new.npz", x=source.x)
    description = json.loads((folder / "preprocessing.json").read_text())
    answers = run_onnx(folder, (source.x - description["means"]) / description["scales"])
    np.testing.assert_allclose(answers, numbers_in(predictions(folder, None, "new.npz")), atol=1e-5)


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
    export_onnx(folder)
    (folder / "model.py").write_text("mine")
    exported(arrays(), OWN)
    assert (folder / "model.py").read_text() == "mine" and not (folder / "model.onnx").exists()
    assert load_export(folder).code == OWN


def test_weights_that_were_changed_are_refused(arrays, exported):
    weights = exported(arrays()) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\0")
    with pytest.raises(InputError, match="is not the file"):
        load_export(weights.parent)
