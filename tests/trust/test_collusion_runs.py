"""Whole runs with a third of the organisations colluding."""

import pytest

from bgfl.chain.state import Ending
from bgfl.testbed.faults.attacks import ATTACKS
from tests.harness import bgfl_json

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


def demo(folder, *options):
    result = bgfl_json("demo", "--nodes", 12, "--out", folder, *options)
    assert result["status"] == "finished" and bgfl_json("audit", folder)["passed"]
    print(*options, result["validation"], result["test"], result["seconds"], result["versions"])
    return result


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return demo(tmp_path_factory.mktemp("clean") / "out")


@pytest.mark.parametrize("attack", ["low-score", "high-score", "boast", "rush", "late-appeal", "wrong-merge"])
def test_four_colluders_among_twelve_cost_at_most_a_point(clean, tmp_path, attack):
    result = demo(tmp_path / "out", "--attack", f"{attack}:4")
    assert result["test"]["accuracy"] >= clean["test"]["accuracy"] - 0.01


def test_no_wrong_version_of_ten_organisations_among_thirty_survives_200_votes(trial):
    parts = [ATTACKS["wrong-merge"] if index % 3 == 0 else None for index in range(30)]
    trial.launch(parts, {"groups.count": 5, "stop.rounds": 40, "step.silence": 30, "vote.deadline": 60})
    task = trial.finish()
    print(len(task.submissions), "votes;", len(task.disputes), "disputes")
    assert task.ending == Ending.ROUNDS and len(task.submissions) >= 200
    assert trial.audit().checked["versions"] == task.head.number and trial.audit().passed
    assert {seat.number % 3 for seat in task.seats.values() if not seat.may_lead} == {1}
