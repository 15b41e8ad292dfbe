import json
from functools import partial

import pytest
from typer.testing import CliRunner

from bgfl.chain import moving
from bgfl.chain.abi import RevertError
from bgfl.chain.client import Chain
from bgfl.chain.state import Outcome
from bgfl.cli.main import app
from bgfl.keys.keystore import save_identity
from bgfl.node.links import HttpLink
from bgfl.node.parts import NodeParts
from bgfl.node.trainer import LocalTrainer
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.testbed.nodes import NodePlan
from tests.harness import wait_for_file

ENDLESS = {"groups.count": 2, "stop.rounds": 100_000, "step.grace": 0.5}


class CutOffFromGroupOne(HttpLink):
    def _exchange(self, *arguments):
        if self._session.seat.group == 1:
            raise UnavailableError("no route")
        return super()._exchange(*arguments)


class Tunnel(HttpLink):
    """Nothing is delivered until the file exists."""

    def __init__(self, *arguments, way_out):
        super().__init__(*arguments)
        self.way_out = way_out

    def deliver(self, header, envelope):
        if not self.way_out.exists():
            raise UnavailableError("no signal")
        super().deliver(header, envelope)


class Stuck(LocalTrainer):
    def __init__(self, session, rows, folder):
        super().__init__(session, rows)
        self.folder = folder

    def train(self, base, place):
        if (self.folder / "way-out").exists():
            wait_for_file(self.folder / "never")
        return super().train(base, place)


def never_leading(seat):
    return lambda index: {"endpoint": ""} if index == seat - 1 else {}


def wait_until_heard(trial, seat, group):
    """Until a submission that the group has yet to make holds an update of that seat."""
    task, start = trial.task, len(trial.chain.reader.refresh().task(trial.task.number).submissions)
    trial.wait(
        lambda: any(
            (each.outcome, each.turn.group, judgement.seat) == (Outcome.ACCEPTED, group, seat) and judgement.verdict
            for each in task.submissions[start:]
            for judgement in each.judgements
        )
    )


def end_with_audit(trial):
    trial.chain.cancel(trial.task.number)
    assert Outcome.REFUSED not in {each.outcome for each in trial.finish().submissions}
    assert trial.audit().passed


def test_a_node_that_cannot_reach_a_working_leader_moves_to_the_nearest_group(trial):
    all_parts = [NodeParts(link=CutOffFromGroupOne)] + [None] * 5
    task = trial.launch(all_parts, ENDLESS | {"step.silence": 1}, site=never_leading(1))
    credit = task.turns[1, 1].members[1].credit
    wait_until_heard(trial, seat=1, group=2)
    assert (
        next(turn for turn in task.turns.values() if turn.group == 2 and 1 in turn.members).members[1].credit == credit
    )
    end_with_audit(trial)


def test_work_that_could_not_be_delivered_outlasts_a_restart(trial, tmp_path):
    way_out = tmp_path / "way-out"
    mobile = NodeParts(link=partial(Tunnel, way_out=way_out), trainer=partial(Stuck, folder=tmp_path))
    settings = ENDLESS | {"groups.count": 1, "step.silence": 60, "step.quorum": 1, "step.deadline": 2}
    trial.launch([None, None, mobile], settings, site=never_leading(3))
    node = trial.nodes[2]
    trial.wait(lambda: any(node.site.folder.glob("tasks/*/undelivered")))
    node.stop()
    way_out.touch()  # from now on it can deliver, and cannot train
    node.start()
    trial.wait(lambda: trial.task.seats[3].judged_turn)
    end_with_audit(trial)


def test_a_node_that_starts_at_a_new_position_moves_once(trial):
    task = trial.launch(4, ENDLESS | {"step.silence": 1}, site=never_leading(1))
    node = trial.nodes[0]
    node.site = node.site.model_copy(update={"position": trial.nodes[3].site.position})
    node.start()
    wait_until_heard(trial, seat=1, group=2)
    node.stop()
    own = Chain(trial.network.connection, node.identity)
    moving.move(own, own.reader.refresh().task(task.number), 1)
    node.start()
    wait_until_heard(trial, seat=1, group=1)
    assert task.seats[1].group == 1
    end_with_audit(trial)


def test_a_leader_leaves_and_the_publisher_enrols_it_again_and_a_newcomer(trial, tmp_path):
    task = trial.launch(4, ENDLESS)
    seat = task.groups[1].turn.leader
    save_identity(tmp_path / "key.json", trial.nodes[seat - 1].identity, "")
    save_identity(tmp_path / "publisher.json", trial.chain.identity, "")
    as_publisher = "--key", str(tmp_path / "publisher.json")
    trial.network.connection.save(tmp_path / "consortium.json")
    environment = {
        "BGFL_CONSORTIUM": str(tmp_path / "consortium.json"),
        "BGFL_KEY": str(tmp_path / "key.json"),
        "BGFL_IPFS": trial.network.kubos[0].url,
    }

    def typed(*words):
        return CliRunner().invoke(app, words, env=environment, catch_exceptions=False).stdout

    assert "has left task 1" in typed("leave", "1")
    wait_until_heard(trial, seat=3 - seat, group=1)
    assert task.seats[seat].group == 0
    with pytest.raises(InputError, match="has no group 7; it has 1, 2"):
        typed("move", "1", "--group", "7")
    with pytest.raises(RevertError, match="only its publisher can enrol it"):
        typed("move", "1")
    typed("enrol", "1", trial.nodes[seat - 1].name, "--group", "2", *as_publisher)
    assert json.loads(typed("move", "1", "--position", "-3", "0", "--json"))["group"] == 1
    wait_until_heard(trial, seat, group=1)

    like = trial.nodes[3].site
    (newcomer,) = trial.members.add_nodes([NodePlan({"datasets": like.datasets, "position": like.position})])
    trial.wait(lambda: newcomer.address in task.claims)
    assert newcomer.address in typed("newcomers", "1") and newcomer.address not in task.sealed_keys
    with pytest.raises(RevertError, match="did not publish this task"):
        typed("enrol", "1", newcomer.name)
    assert typed("enrol", "1", newcomer.name, *as_publisher) == f"{newcomer.name} is in group 2 of task 1.\n"
    wait_until_heard(trial, seat=5, group=2)
    with pytest.raises(InputError, match="it has a seat"):
        typed("enrol", "1", newcomer.address.lower(), *as_publisher)
    end_with_audit(trial)
