"""What the committee does about a leader or a voter that cheats."""

import pytest

from bgfl.chain.state import Outcome, State
from tests.system.dishonest import CHEAT

# With no screening every update earns the same credit, so seat 1 leads until it is caught.
ENTRENCHED = {"screening": False}


def first_dismissed(task):
    return next((each for each in task.submissions if each.outcome not in (None, Outcome.ACCEPTED)), None)


def run_past_the_fault(trial, settings):
    """Until the cheat's one member has had an update judged again, in this group or in one that it merged into."""
    task = trial.start_task({"stop.rounds": 1000, **settings})
    trial.wait(lambda: first_dismissed(task))
    caught = first_dismissed(task)
    trial.wait(lambda: any(each.seat == 2 and (each.submission or 0) > caught.number for each in task.credit_history))
    trial.chain.cancel(task.number)
    return trial.finish(), caught


def assert_punished(task):
    seat = task.seats[CHEAT]
    history = [change for change in task.credit_history if change.seat == CHEAT]
    at = next(index for index, change in enumerate(history) if change.cause.endswith(("refused", "majority")))
    assert history[at].credit == history[at - 1].credit // 4
    assert not seat.may_lead and task.groups[seat.group].turn.leader != CHEAT
    assert all(other.may_lead for other in task.seats.values() if other is not seat)


@pytest.mark.parametrize(
    ("fault", "verify", "reason"),
    [
        ("poisons the model", "full", "not the average"),
        ("poisons the model", "light", "loss 1 is not what the updates give"),
        ("nudges the average", "full", "not the average"),
        ("forges an update", "light", "is not signed by"),
        ("swaps an update", "full", "does not hold the update that seat 2 signed"),
        ("invents losses", "full", "loss 1 is not what the updates give"),
        ("invents a verdict", "full", "seat 2 is recorded as harmful"),
        ("breaks the ledger", "light", "does not link"),
    ],
)
def test_a_cheating_leader_is_refused_and_loses_credit_and_office(cheats, fault, verify, reason):
    task = cheats.start_task({"name": fault, "verify": verify})
    cheats.wait(lambda: first_dismissed(task) or task.is_over)
    caught = first_dismissed(task)
    assert (caught.outcome, caught.turn.leader, caught.turn.number) == (Outcome.REFUSED, CHEAT, 1)
    assert all(reason in vote.reason for seat, vote in caught.votes.items() if seat != CHEAT)
    assert cheats.finish().state == State.FINISHED
    assert_punished(task)
    report = cheats.audit()
    assert report.passed and report.checked["refusals"] == 1


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("replays an old step", "is replayed from turn 1"), ("omits an update", "omits the update that seat 2 posted")],
)
@pytest.mark.parametrize("verify", ["full", "light"])
def test_a_fault_that_shows_only_in_a_later_turn_is_refused_then(cheats, fault, reason, verify):
    task, caught = run_past_the_fault(cheats, {"name": fault, "verify": verify, **ENTRENCHED})
    assert (caught.outcome, caught.turn.leader) == (Outcome.REFUSED, CHEAT)
    assert all(reason in vote.reason for seat, vote in caught.votes.items() if seat != CHEAT)
    assert_punished(task)
    assert cheats.audit().passed


@pytest.mark.parametrize("fault", ["names a CID that nobody holds", "says that an appeal is void"])
def test_what_an_outage_could_also_explain_costs_the_office_but_no_credit(cheats, fault):
    task, caught = run_past_the_fault(cheats, {"name": fault, "vote.fetch": 1, **ENTRENCHED})
    assert (caught.outcome, caught.turn.leader) == (Outcome.EXPIRED, CHEAT)
    assert task.turns[1, caught.turn.number + 1].leader != CHEAT
    assert {change.cause for change in task.credit_history} == {"seated", "helpful"}
    assert cheats.audit().passed


@pytest.mark.parametrize("fault", ["votes for a wrong model", "refuses everything"])
def test_a_cheating_minority_of_voters_is_outvoted_and_punished(cheats, fault):
    cheats.start_task({"name": fault})
    task = cheats.finish()
    assert task.state == State.FINISHED and first_dismissed(task) is None
    assert_punished(task)
    assert cheats.audit().passed
