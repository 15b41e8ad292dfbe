"""One kind of failure at a time, under the default deadlines of minutes."""

import os
import signal
import time

import urllib3

from bgfl.chain.state import State
from bgfl.ipfs.kubo import KuboClient
from bgfl.leader.leading import Leader
from bgfl.node.parts import NodeParts
from bgfl.protocol.ledger import ABSENT

ENDLESS = {"stop.rounds": 100_000, "screening": False, "step.silence": 2}


class Broken(Leader):
    def submit(self, turn, result):
        raise MemoryError


def wait_for_versions(trial, count):
    goal = trial.chain.reader.refresh().task(trial.task.number).head.number + count
    trial.wait(lambda: trial.task.head.number >= goal or trial.task.is_over)
    assert trial.task.state == State.RUNNING, trial.task.reason


def wait_until_judged(trial, seat):
    since = len(trial.chain.reader.refresh().task(trial.task.number).credit_history)
    trial.wait(lambda: any(change.seat == seat for change in trial.task.credit_history[since:]))


def assert_ends_well(trial):
    trial.chain.cancel(trial.task.number)
    assert {change.cause for change in trial.finish().credit_history} == {"seated", "helpful"}, "nobody lost credit"
    assert trial.audit().passed


def test_a_dead_member_and_a_dead_leader_are_left_behind_and_come_back(trial):
    task = trial.launch(5, ENDLESS)
    wait_for_versions(trial, 1)
    leader = task.groups[1].turn.leader
    member = min(task.seats.values(), key=lambda seat: seat.credit).number

    trial.nodes[member - 1].stop()
    wait_for_versions(trial, 4)
    assert task.seats[member].away
    assert all(each.verdict == ABSENT for each in task.submissions[-1].judgements if each.seat == member)

    trial.nodes[leader - 1].stop()
    trial.wait(lambda: task.seats[leader].lapses)
    wait_for_versions(trial, 2)
    assert task.groups[1].turn.leader not in (leader, member)

    for seat in (member, leader):
        trial.nodes[seat - 1].start()
        wait_until_judged(trial, seat)
    assert_ends_well(trial)


def test_a_leader_that_cannot_finish_its_turn_is_replaced(trial):
    task = trial.launch([NodeParts(leader=Broken), None, None], ENDLESS, site=lambda index: {"compute": 12 - index})
    wait_for_versions(trial, 1)
    assert task.turns[1, 1].leader == 1 and task.submissions[0].turn.leader != 1


def test_a_dead_group_does_not_stop_a_majority(trial):
    task = trial.launch(6, ENDLESS | {"groups.count": 3, "credit": "none"})
    wait_for_versions(trial, 1)
    for node in trial.nodes[:2]:
        node.stop()
    rounds = trial.chain.reader.refresh().task(task.number).round
    trial.wait(lambda: task.round > rounds + 2)
    assert_ends_well(trial)


def test_deadlines_that_expire_in_an_outage_of_the_chain_cost_nobody_credit(trial):
    task = trial.launch(4, ENDLESS | {"groups.count": 2, "vote.deadline": 1})
    wait_for_versions(trial, 2)
    os.kill(trial.network.chain.pid, signal.SIGKILL)
    for node in trial.nodes:
        node.stop()
    trial.nodes[0].log.write_text("")
    trial.nodes[0].start()
    while "cannot be reached" not in trial.nodes[0].log.read_text():
        time.sleep(0.05)
    trial.network.chain.start()
    trial.chain.reader.refresh()
    if poll := task.poll:
        trial.wait(
            lambda: trial.chain.rpc.call("eth_getBlockByNumber", "pending", False)["timestamp"] > hex(poll.deadline)
        )
    for node in trial.nodes[1:]:
        node.start()
    wait_for_versions(trial, 4)
    assert trial.nodes[0].running, "it was started during the outage"
    assert_ends_well(trial)


def test_losing_one_sites_ipfs_loses_no_model(new_trial):
    trial = new_trial(sites=3)
    trial.launch(6, {"groups.count": 3, "stop.rounds": 2})
    trial.finish()
    for lost, other in [(0, 1), (1, 2), (2, 0)]:
        trial.network.kubos[lost].stop()
        trial.members.kubo = KuboClient(trial.network.kubos[other].url)
        for cid in needed(trial):
            assert any(holds(kubo, cid) for kubo in trial.network.kubos if kubo.running), "pinned, not just cached"
        assert trial.audit().passed
        trial.network.kubos[lost].start()


def needed(trial):
    task = trial.task
    yield from (task.specification, task.validation, *(version.model.cid for version in task.versions))
    for submission in filter(lambda each: each.version, task.submissions):
        yield from (submission.record, submission.change)
        yield from (entry.update.cid for entry in trial.store().record(submission.record).entries)


def holds(kubo, cid):
    return urllib3.request("POST", f"{kubo.url}/api/v0/pin/ls?type=recursive&arg={cid}").status == 200
