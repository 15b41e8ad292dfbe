import threading
from types import SimpleNamespace

import pytest

from bgfl.chain.state import Outcome
from bgfl.leader.attendance import LEAST_CHANCE, Attendance
from bgfl.leader.leading import Leader, Result
from bgfl.node.member import GroupMember
from bgfl.node.parts import NodeParts
from bgfl.protocol.formulas import MAX_MARK, member_weight
from bgfl.protocol.ledger import ABSENT, Judgement
from bgfl.protocol.screening.claims import counting_errors
from bgfl.protocol.verdicts import Ruling, Verdict
from tests.harness import wait_for_file

CLAIMS = {"step.quorum": 1, "step.silence": 60, "imdus.claims": True}


class Boaster(GroupMember):
    def _claimed_error(self, *_):
        return 0


class Mute(GroupMember):
    def _claimed_error(self, *_):
        return None


class Slanderer(Leader):
    """Records the first update as less accurate than it is."""

    def submit(self, turn, result):
        step = result.record.steps[0]
        entries = step.entries[0].model_copy(update={"mark": step.entries[0].mark - 20}), *step.entries[1:]
        record = result.record.model_copy(update={"steps": (step.model_copy(update={"entries": entries}),)})
        super().submit(turn, Result(record, result.change, result.weight) if turn.number == 1 else result)


class Latecomer(GroupMember):
    def serve(self):
        wait_for_file(self._folder._path.parents[2] / "gate")
        super().serve()


def test_error_takes_up_to_half_a_weight_and_a_poor_update_earns_no_credit():
    helpful = Ruling(verdict=Verdict.HELPFUL, reason="", weight=1000)
    counted = counting_errors(dict.fromkeys((1, 2, 3), helpful), {1: 250, 2: 125, 3: 0})
    assert [ruling.weight for ruling in counted.values()] == [1000, 750, 500]
    assert [ruling.verdict for ruling in counted.values()] == [Verdict.HELPFUL, Verdict.HELPFUL, Verdict.NEUTRAL]


def test_false_and_missing_claims_are_caught_and_true_ones_count_in_the_weight(trial):
    task = trial.launch(
        [None, None, NodeParts(member=Boaster), NodeParts(member=Mute)], CLAIMS | {"compression": "int8"}
    )
    trial.finish()
    first = task.submissions[0]
    honest, _, boaster, mute = trial.store().record(first.record).entries
    assert boaster.ruling.reason == f"claims an error of 0%, but has {1 - boaster.mark / MAX_MARK:.0%}"
    assert (mute.ruling.reason, boaster.ruling.weight, mute.ruling.weight) == ("claims no error", 0, 0)
    assert honest.update.header.message.error == MAX_MARK - honest.mark
    full = member_weight("verdicts", first.turn.members[1].rows, first.turn.members[1].credit)
    assert honest.ruling.weight / full == pytest.approx(0.5 + honest.mark / MAX_MARK / 2)
    credits = [seat.credit for seat in task.seats.values()]
    assert min(credits[:2]) > 2 * max(credits[2:])
    assert trial.audit().passed


def test_a_leader_that_records_a_wrong_error_is_refused(trial):
    task = trial.launch([NodeParts(leader=Slanderer)] * 3, CLAIMS)
    trial.finish()
    refused = task.submissions[0]
    assert refused.outcome == Outcome.REFUSED
    assert "the recorded accuracy of seat 1 is not" in max(vote.reason for vote in refused.votes.values())
    assert trial.audit().passed


def test_nodes_are_asked_as_often_as_they_answer():
    task, asked = SimpleNamespace(number=1, submissions=[]), {1: 0, 2: 0, 3: 0}
    attendance = Attendance(task, threading.Condition())
    for number in range(1, 1001):
        turn = SimpleNamespace(group=1, number=number, leader=4)
        online, judgements = {1: True, 2: number % 40 < 20, 3: False}, []
        for seat in asked:
            asked[seat] += (is_asked := attendance.is_asked(turn, seat))
            judgements.append(Judgement(seat, Verdict.NEUTRAL if is_asked and online[seat] else ABSENT, 0, 0))
        task.submissions.append(SimpleNamespace(outcome=Outcome.ACCEPTED, turn=turn, judgements=judgements))
    assert asked[1] == 1000 and 500 < asked[2] < 850
    assert asked[3] == pytest.approx(1000 * LEAST_CHANCE, rel=0.2)


def test_a_node_that_was_long_offline_is_passed_over_at_first_and_then_asked_again(trial):
    settings = {"imdus.reliability": True, "stop.rounds": 10_000, "step.grace": 0.5, "step.silence": 60}
    all_parts = [None, None, NodeParts(member=Latecomer)]
    task = trial.launch(all_parts, settings, site=lambda index: {"endpoint": ""} if index == 2 else {})
    trial.wait(lambda: task.head.number >= 15)
    (trial.folder / "gate").touch()
    trial.wait(lambda: sum(change.seat == 3 for change in task.credit_history) > 4)
    trial.chain.cancel(task.number)
    trial.finish()
    replayed = SimpleNamespace(number=task.number, submissions=[])
    attendance, unasked = Attendance(replayed, threading.Condition()), set()
    for submission in filter(lambda each: each.outcome == Outcome.ACCEPTED, task.submissions):
        unasked |= set() if attendance.is_asked(submission.turn, 3) else {submission.turn.number}
        replayed.submissions.append(submission)
    answered = {
        each.turn.number - each.judgements[2].lag for each in replayed.submissions if each.judgements[2].verdict
    }
    assert unasked and answered and not unasked & answered
    assert trial.audit().passed
