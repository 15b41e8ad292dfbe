"""A task's life on the real chain, from joining to its stop rule."""

import hashlib
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from bgfl.chain.state import Ending, Outcome, State
from bgfl.data.preprocessing import encode
from bgfl.ipfs.spool import MEMORY_BUDGET
from bgfl.node.member import Delivered, GroupMember
from bgfl.node.parts import NodeParts
from bgfl.node.trainer import LocalTrainer
from bgfl.protocol.merging import ONE
from bgfl.testbed.faults.attacks import ATTACKS
from tests.harness import wait_for_file

PATIENT = {"step.quorum": 1, "step.silence": 60}


class Gated(LocalTrainer):
    def __init__(self, session, rows, gate):
        super().__init__(session, rows)
        self.gate = gate

    def train(self, base, place):
        wait_for_file(self.gate)
        return super().train(base, place)


class Queueing(GroupMember):
    """Delivers each update only once the seat before it in `order` has."""

    def __init__(self, *arguments, order, folder):
        super().__init__(*arguments)
        self.order, self.marks = order, folder

    def _deliver(self, holding):
        header = holding.update.header.message
        mark = f"{self.session.task.number}-{header.place.turn}"
        order = self.order[self.session.task.number]
        if place := order.index(header.seat):
            wait_for_file(self.marks / f"{mark}-{order[place - 1]}")
        if isinstance(state := super()._deliver(holding), Delivered):
            (self.marks / f"{mark}-{header.seat}").touch()
        return state


def far_away(claim):
    return replace(claim, latency=5000)


@pytest.mark.long
def test_updates_that_do_not_fit_in_memory_together_are_judged_and_pass_the_audit(trial):
    task = trial.launch(4, {"model.hidden": [3400, 3400], "training.optimizer": "sgd", "stop.rounds": 1})
    assert 3 * trial.draft.start.learner.manifest.moving_bytes > MEMORY_BUDGET
    assert trial.finish().state == State.FINISHED
    assert len(trial.store().record(task.submissions[0].record).entries) == 4
    assert trial.audit().passed


def test_two_nodes_in_one_group_finish_and_each_stop_rule_ends_a_task(trial):
    trial.launch(2)
    task = trial.finish()
    assert (task.state, task.ending, len(task.submissions)) == (State.FINISHED, Ending.ROUNDS, 3)
    assert task.score_of(task.best) > 0.7
    assert trial.audit().passed

    trial.start_task({"stop.rounds": 1000, "stop.target": 0.6})
    task = trial.finish()
    assert task.ending == Ending.TARGET_SCORE
    assert [task.score_of(version) >= 0.6 for version in task.versions[1:]].index(True) == task.head.number - 1

    trial.start_task({"stop.rounds": 1000, "stop.patience": 2})
    task = trial.finish()
    first_best = next(version for version in task.versions[1:] if version.score == task.best.score)
    assert (task.ending, len(task.submissions) - first_best.submission) == (Ending.PATIENCE, 2)

    trial.start_task({"stop.rounds": 100_000, "stop.time_limit": 2})
    task = trial.finish()
    assert task.ended >= task.started + 2
    assert task.ending == (Ending.TIME_LIMIT if task.best else Ending.NOTHING_ACCEPTED)


def test_one_group_under_fedavg_equals_fedavg_by_hand(trial):
    trial.launch(3, PATIENT | {"strategy": "fedavg"}, partition="dirichlet:0.5")
    task, learner = trial.finish(), trial.draft.start.learner
    shares = [encode(share, trial.draft.schema) for share in trial.division.shares]
    assert len({len(share) for share in shares}) == 3
    for version in range(1, 4):
        base = trial.model(version - 1)
        seeds = [int.from_bytes(hashlib.sha256(f"0/{seat}/{version}/0".encode()).digest()[:7]) for seat in (1, 2, 3)]
        trained = [learner.train(base, share, seed) for share, seed in zip(shares, seeds, strict=True)]
        for name, tensor in trial.model(version).items():
            by_hand = np.average([each[name] for each in trained], axis=0, weights=[len(share) for share in shares])
            np.testing.assert_allclose(tensor, by_hand, atol=1e-5)
            assert not np.allclose(tensor, base[name], atol=1e-3)
    assert {submission.alpha for submission in task.submissions} == {ONE}


def test_any_arrival_order_within_a_step_gives_the_same_bytes(trial, tmp_path):
    orders = {1: [1, 2, 3, 4], 2: [4, 3, 2, 1], 3: [3, 1, 4, 2]}
    trial.add_nodes([NodeParts(member=partial(Queueing, order=orders, folder=tmp_path))] * 4, PATIENT)
    digests = set()
    for _ in orders:
        trial.start_task({"stop.rounds": 2})
        digests.add(tuple(version.model.digest for version in trial.finish().versions))
    assert [len(set(versions)) for versions in digests] == [3]


def documented_alpha(task, submission):
    """The formula of docs/protocol.md, in floating point, for a task in which every group stays live."""
    earlier = [each for each in task.submissions if each.version and each.number < submission.number]
    weights = {
        number: sum(member.rows * member.credit**2 / ONE for member in task.turns[number, 1].members.values())
        for number in task.groups
    }
    weights |= {each.turn.group: each.weight for each in (*earlier, submission)}
    groups, own = len(weights), 1 + sum(each.turn.group == submission.turn.group for each in earlier)
    excess = max(0, submission.staleness - (groups - 1))
    share, pace = submission.weight / sum(weights.values()), min(2, math.ceil((len(earlier) + 1) / groups) / own)
    return min(1, share * pace * (2 * groups + excess) / (2 * groups + 2 * excess))


def test_a_slow_group_holds_up_nobody_and_alpha_follows_the_formula(trial, tmp_path):
    slow = NodeParts(trainer=partial(Gated, gate=tmp_path / "gate"))
    settings = PATIENT | {"groups.count": 3, "stop.rounds": 1000, "screening": False}
    task = trial.launch([None] * 4 + [slow] * 2, settings)
    trial.wait(lambda: task.head.number >= 10)
    assert {submission.turn.group for submission in task.submissions} == {1, 2}
    (tmp_path / "gate").touch()
    trial.wait(lambda: task.groups[3].versions >= 2)
    trial.chain.cancel(task.number)
    assert trial.finish().state == State.CANCELLED

    accepted = [submission for submission in task.submissions if submission.outcome == Outcome.ACCEPTED]
    assert max(submission.staleness for submission in accepted) >= 10
    for submission in accepted:
        assert submission.alpha / ONE == pytest.approx(documented_alpha(task, submission), abs=2e-5)
    assert trial.audit().passed


def test_a_quick_group_does_not_use_up_the_rounds_while_another_waits_out_an_absent_member(trial):
    all_parts, settings = [None] * 3 + [ATTACKS["absent"]], {"groups.count": 2, "stop.rounds": 10}
    trial.launch(all_parts, settings, site=lambda index: {"compute": 10 + (index == 3)})
    task = trial.finish()
    assert task.turns[2, 1].leader == 4
    assert task.groups[2].versions >= 4


def test_a_late_member_is_not_waited_for_past_the_grace_and_comes_back(trial, tmp_path):
    late = NodeParts(trainer=partial(Gated, gate=tmp_path / "gate"))
    settings = {"step.grace": 0.2, "step.silence": 60, "stop.rounds": 1000}
    task = trial.launch([None, None, late], settings, site=lambda index: {"endpoint": ""} if index == 2 else {})
    first_credit = task.seats[3].credit
    trial.wait(lambda: task.head.number >= 2)
    assert task.seats[3].away and task.seats[3].credit == first_credit
    (tmp_path / "gate").touch()
    trial.wait(lambda: task.seats[3].judged_turn)
    assert all(turn.leader != 3 for turn in task.turns.values()), "a node with no endpoint never leads"


def test_selection_keeps_to_compute_latency_and_reputation(trial):
    computes = [1, 2, 30, 40, 50]
    all_parts = [None] * 4 + [NodeParts(claim=far_away)]
    nodes = trial.add_nodes(all_parts, {"selection.latency": 4}, site=lambda index: {"compute": computes[index]})

    task = trial.start_task({"selection.max_nodes": 2, "selection.compute": 70})
    assert {seat.account for seat in task.seats.values()} == {nodes[2].address, nodes[3].address}
    assert "latency" in task.declined[nodes[4].address]
    assert trial.finish().state == State.FINISHED

    task = trial.start_task({"selection.reputation": 0.51, "stop.rounds": 1})
    assert set(task.claims) == {nodes[2].address, nodes[3].address}, "only those two have earned a reputation"
    assert "reputation" in task.declined[nodes[0].address]
    trial.finish()

    task = trial.start_task({"selection.compute": 74})
    assert (task.state, task.ending) == (State.FAILED, Ending.TOO_LITTLE_COMPUTE)


def test_dbscan_groups_take_several_steps_with_idle_leaders_and_light_verification(trial):
    settings = {"groups.count": 2, "groups.method": "dbscan", "step.count": 2, "leader_trains": False}
    trial.launch(6, PATIENT | settings | {"verify": "light", "stop.rounds": 2})
    task = trial.finish()
    assert (task.state, [group.members for group in task.groups.values()]) == (State.FINISHED, [{1, 2, 3}, {4, 5, 6}])
    for submission in filter(lambda each: each.outcome == Outcome.ACCEPTED, task.submissions):
        steps = trial.store().record(submission.record).steps
        assert len(steps) == 2
        assert all(entry.update.seat != submission.turn.leader for step in steps for entry in step.entries)
    assert trial.audit().passed


def test_a_node_declines_a_screening_rule_that_it_lacks(trial, monkeypatch):
    monkeypatch.setattr("bgfl.protocol.screening.rule.RULE", "from-a-later-release")
    task = trial.launch(2)
    assert task.is_over and len(task.declined) == 2
    assert all("lacks the task's screening rule, 'from-a-later-release'" in why for why in task.declined.values())


class Buggy(LocalTrainer):
    def train(self, base, place):
        raise ZeroDivisionError("patient 5123 has no weight")


def test_a_bug_in_training_shows_in_status_and_in_the_sites_own_log(trial):
    task = trial.launch([None, None, NodeParts(trainer=Buggy)], PATIENT)
    assert trial.finish().state == State.FINISHED and task.seats[3].credit == ONE // 2
    (fault,) = trial.members.client.status(task.number).faults
    assert (fault.address, fault.reason) == (trial.nodes[2].address, "ZeroDivisionError")
    assert "patient 5123" in trial.nodes[2].log.read_text()
    assert b"patient".hex() not in (trial.network.chain.folder / "journal").read_text()


def test_a_task_whose_training_always_fails_says_so(trial):
    trial.launch([NodeParts(trainer=Buggy)] * 2, PATIENT)
    assert trial.finish().reason == "training failed at 2 of its nodes with ZeroDivisionError"
