from contextlib import closing

from benchmarks.puppets import Puppets
from bgfl import Client
from bgfl.api.answers import Answers
from bgfl.chain.state import Outcome


def test_turns_tell_each_way_in_which_one_can_end(tmp_path):
    with closing(Puppets(tmp_path, list("abcde"))) as puppets:
        puppets.start_task(1)
        puppets.submit()
        puppets.unseat_leader(1)
        puppets.submit(Outcome.REFUSED, "a fault")
        answers = Answers(Client(puppets.connection))
        answers.client.reader.refresh()
        assert answers.turns(1).items[-1].outcome == "training"
        assert answers.status(1).waiting[0].who == (answers.turns(1).items[-1].leader,)
        puppets.client.cancel(1)
        answers.client.reader.refresh()
    turns = answers.turns(1).items
    assert [(turn.outcome, turn.submission, turn.version) for turn in turns] == [
        ("accepted", 1, 1),
        ("replaced", None, None),
        ("refused", 2, None),
        ("unfinished", None, None),
    ]
    assert len({turn.leader.address for turn in turns[1:]}) == 3
    assert [turn.closed.block for turn in turns[:-1]] == [turn.opened.block for turn in turns[1:]]
    assert answers.node_credits(turns[2].leader.address).items[-1].cause == "submission refused"
