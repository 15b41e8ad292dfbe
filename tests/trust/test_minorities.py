"""What a minority of organisations tries, and how little it gains."""

import time
from functools import partial

import pytest

from bgfl.chain.client import Admission
from bgfl.chain.state import Ending, Outcome, Role, State
from bgfl.node.parts import NodeParts
from bgfl.node.trainer import LocalTrainer
from bgfl.protocol.formulas import FIRST_CREDIT
from bgfl.testbed.faults import collusion
from bgfl.testbed.faults.attacks import ATTACKS
from bgfl.verify.context import TaskContext
from tests.system.test_task_life import PATIENT, Gated


class Second(LocalTrainer):
    """Honest, and slower than any vote."""

    def train(self, base, place):
        time.sleep(0.1)
        return super().train(base, place)


def true_scores(trial):
    context = TaskContext(trial.task, trial.network.connection.scope(trial.task.number), trial.store())
    return [context.evaluator.score(context.model(version.number)) for version in trial.task.versions]


def penalised(task):
    return {seat.number for seat in task.seats.values() if not seat.may_lead}


@pytest.mark.parametrize(("attack", "liars", "nodes"), [("low-score", 1, 3), ("high-score", 2, 5)])
def test_liars_set_no_score_and_end_no_task_and_pay_for_trying(trial, attack, liars, nodes):
    settings = PATIENT | {"stop.rounds": 6, "stop.target": 0.9999, "training.learning_rate": 0.003}
    trial.launch([ATTACKS[attack]] * liars + [None] * (nodes - liars), settings)
    task = trial.finish()
    assert (task.ending, task.head.number) == (Ending.ROUNDS, 6)
    assert [version.score for version in task.versions] == true_scores(trial)
    assert task.best.number > 1 and penalised(task) and penalised(task) <= set(range(1, liars + 1))
    assert trial.audit().passed


def test_claims_buy_no_vote_and_no_credit(trial):
    trial.launch([ATTACKS["boast"], None, None, None], PATIENT | {"groups.count": 2})
    task = trial.finish()
    assert {change.credit for change in task.credit_history if change.cause == "seated"} == {FIRST_CREDIT}
    assert task.groups[task.seats[task.seat_of[trial.nodes[0].address]].group].members == {1}
    assert all(len(submission.votes) >= 3 for submission in task.accepted)


def test_an_organisation_has_one_vote_however_many_nodes_it_runs(trial):
    nodes = trial.add_nodes([ATTACKS["wrong-merge"]] * 3 + [None] * 2, PATIENT)
    trial.members.admin.admit(
        [Admission.of(n.identity, Role.NODE, n.name)._replace(organisation="big") for n in nodes[:3]]
    )
    trial.start_task()
    task = trial.finish()
    assert task.state == State.FINISHED and len(task.organisations) == 3
    assert all(len(submission.votes.keys() & {1, 2, 3}) <= 1 for submission in task.submissions)
    assert trial.audit().passed


def test_a_rusher_uses_up_no_round_and_loses_its_group(trial, tmp_path):
    slow = NodeParts(trainer=partial(Gated, gate=tmp_path / "gate"))
    remote = lambda index: {"position": (5000, 5000)} if index == 3 else {}  # noqa: E731
    task = trial.launch([slow] * 3 + [ATTACKS["rush"]], PATIENT | {"groups.count": 2}, site=remote)
    trial.wait(lambda: task.groups[2].merged_into)
    assert (task.round, task.head.number, task.submissions[-1].outcome) == (0, 2, Outcome.EXPIRED)
    (tmp_path / "gate").touch()
    assert trial.finish().ending == Ending.ROUNDS and task.groups[1].versions >= 3


def test_a_leader_that_gives_its_members_no_work_is_replaced(trial):
    patient_rusher = NodeParts(claim=collusion.eager, leader=Starver)
    task = trial.launch([patient_rusher, None, None], {"step.silence": 1, "step.quorum": 0, "stop.rounds": 100_000})
    trial.wait(lambda: task.seats[2].judged_turn and task.seats[3].judged_turn)
    assert task.turns[1, 1].leader == 1 and task.seats[1].lapses


class Starver(collusion.Rusher):
    def _let_others_catch_up(self):
        time.sleep(0.4)


def test_appeals_that_are_supplied_late_cost_the_leader_nothing(trial):
    site = lambda index: {"endpoint": ""} if index == 3 else {}  # noqa: E731
    honest = NodeParts(trainer=Second)
    trial.launch([honest] * 3 + [ATTACKS["late-appeal"]], {"stop.rounds": 12, "step.silence": 1}, site=site)
    task = trial.finish()
    assert task.ending == Ending.ROUNDS and {each.outcome for each in task.submissions} == {Outcome.ACCEPTED}
    assert any(trial.store().record(each.record).void_appeals for each in task.submissions)
    assert trial.audit().passed


def test_a_publishers_own_tasks_move_no_reputation_with_another_publisher(trial):
    trial.launch(2)
    trial.finish()
    node, other = trial.nodes[0], trial.nodes[1].identity
    trial.members.admin.admit([Admission.of(other, Role.NODE | Role.PUBLISHER, trial.nodes[1].name)])
    asked = partial(trial.chain.view, "Consortium", "reputationOf", node.address)
    assert asked(trial.chain.identity.address) > asked(other.address) == FIRST_CREDIT
    shown = trial.members.client.nodes()[0].reputations
    assert shown == {trial.chain.identity.address: asked(trial.chain.identity.address) / 1e6}
