"""Working hard is not silence."""

import ctypes

import pytest

from bgfl.chain.state import State
from bgfl.data.sources import source_from_arrays
from bgfl.node.parts import NodeParts
from bgfl.node.trainer import LocalTrainer
from bgfl.protocol.settings import TaskSettings
from bgfl.publisher.drafting import draft_task
from tests.harness import blobs


@pytest.mark.parametrize(("given", "silence"), [({}, 7), ({"step.silence": 5}, 5)])
def test_a_large_model_gets_more_patience_unless_the_task_sets_it(given, silence):
    settings = TaskSettings().changed({"model.hidden": [2100, 2100], **given})
    assert draft_task(settings, source_from_arrays(*blobs(30))).settings.step.silence == silence


class Blocking(LocalTrainer):
    def train(self, base, place):
        ctypes.PyDLL(None).usleep(1_500_000)  # it keeps the interpreter's lock, so no other thread runs
        return super().train(base, place)


def test_a_leader_whose_process_stands_still_does_not_rule_itself_absent(trial):
    trial.launch([NodeParts(trainer=Blocking)], {"selection.min_nodes": 1, "step.silence": 0.5, "stop.rounds": 1})
    assert trial.finish().state == State.FINISHED and trial.task.head.number == 1
