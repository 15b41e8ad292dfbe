"""The examples that bring their own training code."""

import importlib.util
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.sandbox import check_isolation, run_isolated
from bgfl import TrainedModel
from bgfl.data.sources import read_source
from bgfl.data.toml_files import read_task_file
from bgfl.publisher.initial_model import model_code
from tests.harness import ROOT, bgfl_json


def prepared(name, folder):
    example = shutil.copytree(ROOT / "examples" / name, folder / name)
    runpy.run_path(example / "prepare.py", run_name="__main__")
    return example


def launch(trial, example, data, nodes, changes, **options):
    settings = read_task_file(example / "task.toml").changed(changes)
    source = read_source(example / data, settings.data, model_code(settings.model))
    return trial.launch(nodes, settings.model_dump(exclude_unset=True), data=source, **options)


@pytest.mark.long
def test_a_cnn_trains_by_its_own_loop_on_a_folder_of_images(tmp_path):
    example, out = prepared("images", tmp_path), tmp_path / "out"
    options = ("--data", example / "digits", "--nodes", 2, "--rounds", 3, "--out", out)
    assert bgfl_json("run", example / "task.toml", *options)["test"]["accuracy"] > 0.85
    predicted = TrainedModel(out).predict(example / "digits/7")
    assert (predicted.prediction == "7").mean() > 0.85 and "probability_9" in predicted


def test_a_flower_client_trains_without_flower_and_passes_the_audit(trial, tmp_path):
    assert importlib.util.find_spec("flwr") is None
    changes = {"groups.count": 1, "stop.rounds": 2}
    task = launch(trial, prepared("flower", tmp_path), "digits.csv", 3, changes)
    assert trial.finish().score_of(task.best) > 0.9
    assert trial.audit().passed


@pytest.mark.long
@pytest.mark.parametrize(("name", "data"), [("images", "digits"), ("flower", "digits.csv")])
def test_own_code_runs_masked_with_no_shared_rows_and_passes_the_audit(trial, tmp_path, name, data):
    example = prepared(name, tmp_path)
    settings = read_task_file(example / "task.toml").changed(
        {"validation": "sites", "aggregation": "masked", "groups.count": 1, "stop.rounds": 3}
    )
    source = read_source(example / data, settings.data, model_code(settings.model))
    trial.add_nodes(3, settings.model_dump(exclude_unset=True), data=source)
    client = trial.members.client
    client.wait(number := client.publish(settings))
    trial.task = client.reader.state.task(number)
    assert trial.task.is_masked and client.store(trial.task).large_tensors(trial.task.validation, 1000) == {}
    assert client.scores(number).pooled["accuracy"] > 0.8
    assert trial.audit().passed


@pytest.mark.long
def test_the_flower_client_gives_the_same_weights_under_real_flower(trial, tmp_path):
    check_isolation()
    example, environment = prepared("flower", tmp_path), tmp_path / "flower-environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "flwr", "pandas", "scikit-learn"], check=True)
    everyone = {"step.quorum": 1, "step.grace": 60, "step.silence": 60}
    changes = {"strategy": "fedavg", "groups.count": 1, "stop.rounds": 3, **everyone}
    task = launch(trial, example, "digits.csv", 3, changes, partition="dirichlet:20")
    trial.finish()
    assert len({seat.rows for seat in task.seats.values()}) == 3, "the average must be weighted to agree"

    files = [node.site.datasets[task.label.dataset].path for node in trial.nodes]
    clients = "".join(f"python {example}/code/client.py 127.0.0.1:9092 {file} &\n" for file in files)
    listening = "until ss -ltn | grep -q 9092; do sleep 0.2; done"
    script = f"python {Path(__file__).with_name('flower_server.py')} 127.0.0.1:9092 3 3 &\n{listening}\n{clients}wait"
    (home := tmp_path / "home").mkdir()
    run_isolated(script, home, environment / "bin", {"OMP_NUM_THREADS": "1"})
    theirs = json.loads((home / "result.json").read_text())
    assert len(theirs) == len(task.versions) == 4
    for version, arrays in enumerate(theirs):
        for index, array in enumerate(arrays):
            np.testing.assert_allclose(trial.model(version)[str(index)], array, rtol=0, atol=1e-8)


@pytest.mark.long
def test_lora_learns_from_a_text_column_and_sends_only_its_adapters(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"MiniLM's weights cannot be fetched: {error}")
    example, out = prepared("tickets", tmp_path), tmp_path / "out"
    result = bgfl_json("run", example / "task.toml", "--data", example / "tickets.csv", "--nodes", 2, "--out", out)
    assert result["test"]["accuracy"] > 0.9
    model = TrainedModel(out)
    assert all("lora" in name or name.startswith("head") for name in model.weights)
    assert any(tensor.any() for name, tensor in model.weights.items() if "lora_B" in name)
    texts = ["Water is pouring out of a hose.", "The wiring has shorted out."]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "new.csv", index=False)
    assert model.predict(tmp_path / "new.csv").prediction.tolist() == ["plumbing", "electrical"]


STREAMING = """
import numpy as np
from torch import nn

class Files:
    def __init__(self, folder):
        self.files = sorted(folder.glob("*.npy"))
    def __len__(self):
        return len(self.files)
    def __getitem__(self, index):
        return np.load(self.files[index]), index % 2

def load_data(path): return Files(path)
def build_model(): return nn.Sequential(nn.AdaptiveAvgPool1d(4), nn.Flatten(), nn.Linear(4, 2))
"""


@pytest.mark.long
def test_a_node_with_ten_times_the_files_takes_no_more_memory(trial, tmp_path):
    """The larger folder holds 500 MiB."""
    (tmp_path / "model.py").write_text(STREAMING)
    for name, count in (("usual", 200), ("large", 2000)):
        (tmp_path / name).mkdir()
        for index in range(count):
            np.save(tmp_path / name / f"{index:04}.npy", np.full((1, 1 << 16), index % 2, np.float32))
    settings = {"model.file": str(tmp_path / "model.py"), "stop.rounds": 1, "training.epochs": 1, "step.quorum": 1}
    settings |= {"step.grace": 120, "step.silence": 120}
    source = read_source(
        tmp_path / "usual", read_task_file(ROOT / "examples/images/task.toml").data, STREAMING.encode()
    )

    def site(index):
        return {
            "datasets": {
                "default": {"path": tmp_path / ("usual", "large")[index], "publishers": ["*"], "open_updates": True}
            }
        }

    task = trial.launch(2, settings, data=source, site=site)
    trial.finish()
    assert sorted(seat.rows for seat in task.seats.values()) == [200, 2000] and task.best.number == 1
    usual, large = (peak_mebibytes(node) for node in trial.nodes)
    print(f"peak MiB: {usual:.0f} with 200 files, {large:.0f} with 2,000")
    assert large < usual + 60


def peak_mebibytes(node):
    status = Path(f"/proc/{node.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
