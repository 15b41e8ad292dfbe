"""A drawn committee can be captured. What it lets through is undone."""

import pytest
from typer.testing import CliRunner

from bgfl.chain.state import Ending, Outcome
from bgfl.cli.main import app
from bgfl.keys.keystore import save_identity
from bgfl.leader.voting import Voter
from bgfl.node.parts import NodeParts
from bgfl.testbed.faults.collusion import WrongMerger
from tests.system.test_task_life import PATIENT
from tests.trust.test_minorities import penalised

_UNTIL_DECIDED = 60


class Opportunist(WrongMerger):
    """The first four on the committee collude, until one version has been disputed."""

    def is_colluding(self, poll):
        first = next((each.poll for each in self.session.task.submissions if each.poll), poll)
        return self.session.seat.number in first.order[:4]

    def patience(self, poll):
        if self.session.task.disputes:
            return Voter.patience(self, poll)
        return 0 if self.is_colluding(poll) else _UNTIL_DECIDED

    def decide(self, submission):
        is_wrong = self.is_colluding(submission.poll) and not self.session.task.disputes
        return super().decide(submission) if is_wrong else Voter.decide(self, submission)

    def objection_to(self, accepted):
        return None if self.is_colluding(accepted.poll) else Voter.objection_to(self, accepted)


class WholeCommittee(Opportunist):
    """Four sign, and the other three look away."""

    def objection_to(self, accepted):
        looks_away = self.session.seat.organisation in accepted.poll.committee and not self.session.task.disputes
        return None if looks_away else super().objection_to(accepted)


@pytest.mark.parametrize(
    ("voter", "nodes", "rounds"),
    [(Opportunist, 9, 1), (Opportunist, 9, 3), (WholeCommittee, 15, 1)],
    ids=["the last version", "an early one", "all seven, a minority of fifteen"],
)
def test_a_wrong_version_from_a_captured_committee_is_undone_and_its_signers_pay(trial, voter, nodes, rounds):
    trial.launch([NodeParts(voter=voter)] * nodes, PATIENT | {"stop.rounds": rounds})
    task = trial.finish()
    (dispute,) = task.disputes
    assert (dispute.submission.number, dispute.outcome, dispute.submission.outcome) == (
        1,
        Outcome.REFUSED,
        Outcome.UNDONE,
    )
    assert dispute.undone[0].model not in [version.model for version in task.versions]
    assert penalised(task) == dispute.submission.votes.keys() and len(penalised(task)) == 4
    assert (task.ending, task.head.number) == (Ending.ROUNDS, rounds)
    assert trial.audit().passed
    assert trial.members.client.status(task.number).disputes[0].outcome == "undone"


def test_disputing_a_sound_version_costs_credit_and_cannot_go_on(trial, tmp_path):
    task = trial.launch(3, PATIENT | {"stop.rounds": 100_000})
    trial.wait(lambda: task.head.number >= 4)
    save_identity(tmp_path / "key.json", trial.nodes[2].identity, "")
    trial.network.connection.save(tmp_path / "consortium.json")
    options = "--key", str(tmp_path / "key.json"), "--consortium", str(tmp_path / "consortium.json")

    def outcome(version):
        return str(CliRunner().invoke(app, ["dispute", "1", str(version), *options]).exception)

    assert "found version 1 sound" in outcome(1)
    assert "upheld it already" in outcome(1)
    assert "sound" in outcome(2) and "sound" in outcome(3)
    assert "lost three disputes" in outcome(4)
    trial.chain.cancel(task.number)
    assert penalised(trial.finish()) == {3} and trial.audit().passed
