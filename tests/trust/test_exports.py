"""`export` trusts no voter."""

import pytest

from bgfl.audit.ancestry import WrongVersionError
from bgfl.audit.auditing import audit
from bgfl.leader.voting import Voter
from bgfl.learning.export import load_export
from bgfl.node.parts import NodeParts
from bgfl.testbed.faults.collusion import WrongMerger
from tests.system.test_task_life import PATIENT


class LateWrongMerger(WrongMerger):
    """From version 3 on, and with a score that makes it the best."""

    def decide(self, submission):
        return (
            super().decide(submission)._replace(score=999_000)
            if submission.head >= 2
            else Voter.decide(self, submission)
        )


def test_a_majoritys_wrong_version_is_refused_by_name_and_the_best_sound_one_is_offered(trial, tmp_path):
    trial.launch([NodeParts(voter=LateWrongMerger)] * 2 + [None], PATIENT | {"stop.rounds": 4})
    task, member = trial.finish(), trial.client_of(trial.nodes[2].identity)
    with pytest.raises(WrongVersionError, match="version 3, submission 3") as refusal:
        member.export(task.number, tmp_path / "model")
    assert refusal.value.finding.signers == {node.address: "voter" for node in trial.nodes[:2]}
    assert all(node.address in str(refusal.value) for node in trial.nodes[:2]) and not (tmp_path / "model").exists()
    best = max(task.versions[:3], key=lambda version: (version.score, version.number)).number
    assert f"--version {best}" in str(refusal.value)
    heard = []
    member.export(task.number, tmp_path / "model", best, note=heard.append)
    assert "made again" in (tmp_path / "model" / "MODEL_CARD.md").read_text() and len(heard) == best


def test_an_export_is_audited_against_the_chain_that_it_came_from(trial, tmp_path):
    trial.launch(2)
    task, folder = trial.finish(), tmp_path / "model"
    trial.members.client.export(task.number, folder)
    assert audit(trial.network.connection, task.number, trial.store, model=folder).checked["exported models"] == 1
    description, seen = folder / "model.json", load_export(folder).provenance.block_hash
    description.write_text(description.read_text().replace(seen, "0x" + "ab" * 32))
    finding = audit(trial.network.connection, task.number, trial.store, model=folder).finding
    assert "not what it was when the model was exported" in finding.fault
