"""Members ask for the order alone, and download a large version only if they did not make it as voters."""

from dataclasses import replace
from functools import partial

import pytest

from bgfl.chain.state import State
from bgfl.leader.leading import Leader
from bgfl.node.links import HttpLink
from bgfl.node.parts import NodeParts
from bgfl.protocol.messages import SignedOrder

LARGE = {"model.hidden": [550, 550], "training.learning_rate": 0.001}


class Counting(HttpLink):
    def __init__(self, *arguments, folder):
        super().__init__(*arguments)
        self.folder = folder

    def work(self, *, with_weights=True):
        if assignment := super().work(with_weights=with_weights):
            place, kind = assignment.work.message.place, "weights" if assignment.sealed_weights else "order"
            (self.folder / f"{kind}-{place.step}-{place.turn}-{self._session.seat.number}").touch()
        return assignment


class Misdirecting(Leader):
    """Signs for other weights than the chain's."""

    def _assignment(self, *arguments):
        assignment = super()._assignment(*arguments)
        order = assignment.work.message.model_copy(update={"digest": "0" * 64})
        return replace(assignment, work=SignedOrder.by(self.session.chain.identity, order))


@pytest.mark.parametrize(("aggregation", "steps"), [("open", 2), ("masked", 1)])
def test_a_voter_downloads_a_later_step_but_not_the_version_that_it_made(trial, tmp_path, aggregation, steps):
    parts = NodeParts(link=partial(Counting, folder=tmp_path))
    trial.launch([parts] * 3, LARGE | {"aggregation": aggregation, "step.count": steps, "step.quorum": 1})
    assert trial.finish().state == State.FINISHED and trial.task.head.number == 3

    def asked(pattern):
        return {tuple(map(int, path.name.split("-")[2:])) for path in tmp_path.glob(pattern)}

    made = {(each.turn.number + 1, seat) for each in trial.task.accepted for seat in each.poll.votes}
    assert made & asked("order-0-*") and not made & asked("weights-0-*")
    assert len(asked("weights-1-*")) == (steps - 1) * 3 * 2
    assert trial.audit().passed


def test_an_order_for_other_weights_is_not_followed(trial):
    trial.add_nodes([NodeParts(leader=Misdirecting), None, None], LARGE | {"step.silence": 1, "stop.rounds": 2})
    trial.start_task()
    assert trial.finish().state == State.FINISHED
    assert all(each.version is None for each in trial.task.submissions if each.turn.leader == 1)
    assert any(turn.leader == 1 for turn in trial.task.turns.values())
