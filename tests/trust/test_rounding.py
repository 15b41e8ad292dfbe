"""Large weights that cancel leave outputs of pure rounding, which no two kinds of CPU measure alike."""

import numpy as np

from bgfl.chain.state import Outcome, State
from bgfl.node.parts import NodeParts
from bgfl.node.trainer import LocalTrainer
from bgfl.protocol.merging import change_between
from bgfl.verify.probes import STEADY, ValidationScorer
from tests.system.test_task_life import PATIENT


class Canceller(LocalTrainer):
    """Its hidden layer has two equal halves, which the last layer weighs by a huge amount and its negative."""

    def train(self, base, place):
        model = {name: tensor.copy() for name, tensor in base.items()}
        inner, last = sorted(name for name in model if model[name].ndim == 2)
        for name in (inner, inner.replace("weight", "bias")):
            model[name][4:] = model[name][:4]
        huge = 1e7 * np.random.default_rng(place.turn).normal(size=(3, 4))
        model[last][:] = np.hstack([huge, -huge])
        return change_between(self.learner.manifest, base, model)


def on_another_cpu():
    """Sums the hidden units in the opposite order, which is the same but for rounding."""
    response = ValidationScorer.response

    def reordered(scorer, model):
        inner, last = sorted(name for name in model if model[name].ndim == 2)
        order, bias = [0, 4, 1, 5, 2, 6, 3, 7], inner.replace("weight", "bias")
        changed = {inner: model[inner][order], bias: model[bias][order], last: model[last][:, order]}
        return response(scorer, model | changed)

    ValidationScorer.response = reordered
    return NodeParts()


class OnAnotherCpu:
    def __reduce__(self):
        return on_another_cpu, ()


def test_one_members_cancelling_weights_get_no_honest_leader_penalised(trial):
    site = lambda index: {"compute": 12} if index == 0 else {"endpoint": ""}  # noqa: E731
    trial.launch([None, *[OnAnotherCpu()] * 3, NodeParts(trainer=Canceller)], PATIENT, site=site)
    task = trial.finish()
    assert task.state == State.FINISHED and task.submissions[0].outcome == Outcome.EXPIRED
    assert any("no two machines measure alike" in vote.reason for vote in task.submissions[0].votes.values())
    assert {each.outcome for each in task.submissions[1:]} == {Outcome.ACCEPTED}
    falls = {change.seat for change in task.credit_history if change.cause not in ("seated", "helpful", "neutral")}
    assert falls == {5} and trial.audit().passed

    scorer = ValidationScorer(trial.draft.validation, trial.draft.start.learner.evaluate)
    assert scorer.tremor(trial.model(task.head.number)) < STEADY / 4, "an honest model is never taken for such"
