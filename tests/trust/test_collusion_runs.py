"""Whole runs with a third of the organisations colluding."""

import numpy as np
import pytest

from bgfl.chain.state import Ending
from bgfl.reproduce.datasets import mnist
from bgfl.testbed.faults.attacks import ATTACKS
from tests.harness import bgfl_json, public_data

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """On MNIST, since a point of the demo's test rows is under three digits."""
    public_data("mnist")
    folder, (x, y, test_x, test_y) = tmp_path_factory.mktemp("collusion"), mnist()
    np.savez(folder / "train.npz", x=x[:24_000], y=y[:24_000])
    np.savez(folder / "test.npz", x=test_x, y=test_y)

    def test_accuracy(name, *options):
        data = "--data", "train.npz", "--test", "test.npz"
        result = bgfl_json("run", *data, "--nodes", 12, "--rounds", 15, "--out", name, *options, cwd=folder)
        assert result["status"] == "finished" and bgfl_json("audit", folder / name)["passed"]
        print(name, result["test"]["accuracy"])
        return result["test"]["accuracy"]

    return test_accuracy


@pytest.fixture(scope="module")
def clean(run):
    return run("clean")


@pytest.mark.parametrize("attack", ["low-score", "high-score", "boast", "rush", "late-appeal", "wrong-merge"])
def test_four_colluders_among_twelve_cost_at_most_a_point(run, clean, attack):
    assert run(attack, "--attack", f"{attack}:4") >= clean - 0.01


def test_no_wrong_version_of_ten_organisations_among_thirty_survives_200_votes(trial):
    parts = [ATTACKS["wrong-merge"] if index % 3 == 0 else None for index in range(30)]
    trial.launch(parts, {"groups.count": 5, "stop.rounds": 40, "step.silence": 30, "vote.deadline": 60})
    task = trial.finish()
    print(len(task.submissions), "votes;", len(task.disputes), "disputes")
    assert task.ending == Ending.ROUNDS and len(task.submissions) >= 200
    report = trial.audit()
    assert report.passed and report.checked["versions"] == task.head.number
    assert {seat.number % 3 for seat in task.seats.values() if not seat.may_lead} == {1}
