"""Each example, run by the command in its README."""

import io
import json
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest

from bgfl.data.sources import read_source
from bgfl.learning.export import load_export
from bgfl.learning.onnx_export import export_onnx
from bgfl.learning.predict import predict
from tests.harness import ROOT, bgfl_json, public_data

EXAMPLES = ROOT / "examples"


def predictions(folder, file):
    predict(folder, file, out := io.StringIO())
    return pd.read_csv(io.StringIO(out.getvalue()))


def test_rare_failures_are_found_and_set_beside_the_baselines(tmp_path):
    data = public_data("ai4i2020/ai4i2020.csv")
    options = ("--nodes", 2, "--rounds", 5, "--baselines", "--out", tmp_path)
    result = bgfl_json("run", EXAMPLES / "failures/task.toml", "--data", data, *options)
    assert result["metric"] == "balanced_accuracy" and result["test"]["balanced_accuracy"] > 0.85
    baselines = result["baselines"]
    assert baselines["federation"] == result["test"] and list(baselines["alone"]) == ["node-01", "node-02"]
    losses = {scores["loss"] for scores in (*baselines["alone"].values(), baselines["pooled"], result["test"])}
    assert len(losses) == 4 and baselines["pooled"]["balanced_accuracy"] > 0.85
    assert json.loads((tmp_path / "model.json").read_text())["provenance"]["baselines"] == baselines
    assert (
        f"| node-02 alone | {baselines['alone']['node-02']['accuracy']:#.4g} |"
        in (tmp_path / "MODEL_CARD.md").read_text()
    )


@pytest.mark.long
def test_rare_failures_reach_a_balanced_accuracy_of_90_percent_under_defaults(tmp_path):
    """One test set has 51 failures, and its score moves by two points with the seed."""
    task, data = EXAMPLES / "failures/task.toml", public_data("ai4i2020/ai4i2020.csv")
    runs = [bgfl_json("run", task, "--data", data, "--seed", seed, cwd=tmp_path) for seed in range(5)]
    assert np.mean([run["test"]["balanced_accuracy"] for run in runs]) >= 0.9


def test_turbofan_life_is_scored_at_each_engines_last_cycle(tmp_path):
    train, test, lives = (public_data(f"cmapss/{part}_FD001.txt") for part in ("train", "test", "RUL"))
    options = ("--test", test, "--test-lives", lives, "--nodes", 2, "--rounds", 2, "--out", tmp_path)
    result = bgfl_json("run", EXAMPLES / "turbofan/task.toml", "--data", train, *options)
    last = predictions(tmp_path, test).prediction.groupby(np.loadtxt(test, usecols=0)).last()
    rmse = np.sqrt(np.mean((last - np.loadtxt(lives).clip(max=125)) ** 2))
    assert result["test"]["rmse"] == pytest.approx(rmse, rel=1e-4) and rmse < 20


@pytest.mark.long
def test_a_pretrained_resnet_is_fine_tuned_on_folders_of_images(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    onnxruntime = pytest.importorskip("onnxruntime")
    from safetensors.numpy import load_file

    example, out = shutil.copytree(EXAMPLES / "inspection", tmp_path / "example"), tmp_path / "out"
    try:
        runpy.run_path(example / "prepare.py", run_name="__main__")
    except OSError as error:
        pytest.skip(f"ResNet-18's weights cannot be fetched: {error}")
    options = ("--data", example / "images", "--nodes", 2, "--rounds", 2, "--out", out)
    result = bgfl_json("run", example / "task.toml", *options)
    assert result["test"]["accuracy"] > 0.9

    model, pretrained = load_export(out), load_file(example / "resnet18.safetensors")
    changed = {name for name, tensor in pretrained.items() if not np.array_equal(tensor, model.tensors[name])}
    assert {name.partition(".")[0] for name in changed} == {"layer4", "fc"}
    sent = 2 * 2 + 2  # in each round, two updates at most and a submission
    assert result["bytes"]["uplink"] < sent * sum(tensor.nbytes for tensor in pretrained.values()) / 2

    folder = example / "images/pitted"
    predicted = predictions(out, folder)
    assert (predicted.prediction == "pitted").mean() > 0.8
    x = read_source(folder, model.blueprint.data_schema.data, model.code).x
    (answers,) = onnxruntime.InferenceSession(export_onnx(out)).run(None, {"x": x.astype(np.float32)})
    np.testing.assert_allclose(answers, predicted.iloc[:, 1:], atol=1e-4)
