"""Sites with devices on a real chain and IPFS."""

import subprocess
import tomllib

import numpy as np
from safetensors.numpy import load_file

from bgfl.data.sources import source_from_arrays
from bgfl.protocol.settings import TaskSettings
from bgfl.split.config import EdgeConfig
from bgfl.split.crew import Crew
from bgfl.split.edge import EdgeServer
from bgfl.testbed.dividing import divide
from bgfl.testbed.run.running import Scenario, run
from tests.harness import bgfl, bgfl_json, blobs, command
from tests.split.support import PUBLISHER, Task, distance, examples


class Notes:
    def __init__(self):
        self.said = []

    def note(self, text):
        self.said.append(text)

    def progress(self, task):
        pass


def test_a_split_run_gives_the_model_of_a_plain_one_and_counts_its_bytes_apart(tmp_path):
    runs, notes = {}, Notes()
    for split in ("off", 3):
        changes = {"split": split, "stop.rounds": 2, "strategy": "fedavg", "training.optimizer": "sgd"}
        settings = TaskSettings().changed(changes | {"selection.min_nodes": 1})
        division = divide(settings, source_from_arrays(*blobs()), None, None, "iid", 1)
        runs[split] = run(Scenario(division), tmp_path / str(split), notes)
    assert [[node.rows for node in each.nodes] for each in runs.values()] == [[len(division.shares[0])]] * 2
    assert runs["off"].bytes.site == 0 < runs[3].bytes.site
    assert distance(*(load_file(tmp_path / str(split) / "model.safetensors") for split in runs)) <= 1e-6
    (plan,) = [note for note in notes.said if "predicted" in note]
    assert plan.startswith("node-01, device-1: layers 1-3 on device-1, layers 4-5 on device-2, layer 6 on edge")


def test_run_starts_devices_for_each_node(tmp_path):
    np.savez(tmp_path / "data.npz", **dict(zip("xy", blobs(), strict=True)))
    options = ("--nodes", 2, "--devices", 2, "--rounds", 2, "--set", "split=auto")
    summary = bgfl_json("run", "--data", "data.npz", *options, "--out", "out", cwd=tmp_path)
    assert summary["status"] == "finished" and summary["bytes"]["site"] > 0 and summary["test"]["accuracy"] > 0.6
    assert len(list((tmp_path / "out" / "logs").glob("node-*-device-*.log"))) == 4


def test_an_operator_enrols_a_device_and_starts_it(tmp_path):
    section = bgfl("device", "enrol", "press", "--edge", "127.0.0.1:1", cwd=tmp_path).stdout
    config = EdgeConfig(**tomllib.loads(section)["devices"] | {"listen": "127.0.0.1:0"})
    task, file = Task(examples(), split=2), tmp_path / "site-keys" / "press.toml"
    data = task.source.write(file.parent / "rows")
    with EdgeServer(config) as edge:
        file.write_text(file.read_text().replace(':1"', f':{edge.port}"') + f'default = "{data.name}"\n')
        with subprocess.Popen(command("device", "run", file)) as device:
            try:
                assert edge.lines(wait=120)
                crew = Crew(edge, task.specification, PUBLISHER)
                crew.gather()
                crew.prepare(task.new_learner(), {})
                assert len(crew) == 90 and all(change.any() for change in crew.train(task.weights, 0).values())
            finally:
                device.terminate()
