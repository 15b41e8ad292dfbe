"""Training that goes wrong at honest sites is reported as that, and costs them nothing."""

import pytest

from bgfl.chain.state import State

RAISING = """
import torch
def train(model, rows, step):
    if len(rows) > 100:
        raise ValueError("patient 5123 is odd")
    x, y = rows.tensors
    torch.nn.functional.cross_entropy(model(x), y).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
"""


@pytest.mark.parametrize("aggregation", ["open", pytest.param("masked", marks=pytest.mark.long)])
def test_a_diverging_rate_is_named_and_costs_no_credit(trial, aggregation):
    task = trial.launch(3, {"training.learning_rate": 1000, "stop.rounds": 1, "aggregation": aggregation})
    assert trial.finish().state == State.FAILED
    assert "3 of its nodes with TrainingDivergedError; lower the learning rate" in task.reason
    assert [each.credit for each in trial.members.client.credits(task.number)] == [0.5] * 3
    assert "training diverged" in trial.logs()


@pytest.mark.long
def test_an_exception_reaches_the_operator_with_its_line_and_others_with_no_data(trial, tmp_path):
    (tmp_path / "model.py").write_text(RAISING)
    task = trial.launch(2, {"model.file": str(tmp_path / "model.py"), "stop.rounds": 1})
    trial.finish()
    assert "line 5" in (log := trial.nodes[0].log.read_text()) and "patient 5123" in log
    status = trial.members.client.status(task.number).model_dump_json()
    assert "TrainingCodeError" in status and "patient" not in status
