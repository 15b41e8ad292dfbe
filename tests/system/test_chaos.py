"""Seeded kills, pauses and cuts at random moments, under the default settings."""

import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product

import psutil
import pytest
import urllib3

from bgfl.chain.client import Admission
from bgfl.chain.state import Outcome, Role, State
from bgfl.keys.identity import Identity
from bgfl.node.links import HttpLink
from bgfl.node.masker import Masker
from bgfl.node.parts import NodeParts
from bgfl.protocol.errors import UnavailableError
from bgfl.services.kubo import connect_all

SITES = 3
NODES = 9
FAULTS = ["kill node", "kill leader", "pause node", "pause leader", "kill ipfs", "pause ipfs"]
FAULTS += ["kill chain", "kill anvil", "pause chain", "cut"]


def site_of(seat):
    return (seat - 1) * SITES // NODES


class CuttableLink(HttpLink):
    """Fails while a file says that one end's site, and not the other's, is cut off."""

    def __init__(self, *arguments, folder):
        super().__init__(*arguments)
        self.folder = folder

    def _exchange(self, *arguments):
        ends = {site_of(self._session.seat.number), site_of(self._session.turn.leader)}
        if len(ends) == 2 and any((self.folder / f"cut-{site}").exists() for site in ends):
            raise UnavailableError("the line is cut")
        return super()._exchange(*arguments)


class Chaos:
    """Each fault is a context: it begins on entry and is mended on exit."""

    def __init__(self, trial, seed):
        self.trial, self.random = trial, random.Random(seed)
        self.acknowledged, self.blocks = [], {}

    def fault(self, name):
        verb, _, target = name.partition(" ")
        if verb == "cut":
            return self.cut(self.random.randrange(SITES))
        if target in ("chain", "anvil"):
            self.write_to_the_chain()
        process = self.pick(target)
        if target == "anvil":
            return self.anvil_killed(process)
        return self.killed(process) if verb == "kill" else self.paused(process)

    def pick(self, target):
        trial = self.trial
        if target == "leader":
            turns = [group.turn for group in trial.task.groups.values() if group.turn and group.turn.leader]
            return trial.nodes[self.random.choice(turns).leader - 1 if turns else 0]
        choices = {"node": trial.nodes, "ipfs": trial.network.kubos}.get(target, [trial.network.chain])
        return self.random.choice(choices)

    def write_to_the_chain(self):
        newcomer = Identity()
        self.trial.members.admin.admit([Admission.of(newcomer, Role.AUDITOR, "marker")])
        self.acknowledged.append(newcomer.address)
        block = self.trial.chain.rpc.call("eth_getBlockByNumber", "latest", False)
        self.blocks[block["number"]] = block["hash"]

    @contextmanager
    def killed(self, process):
        os.kill(process.pid, signal.SIGKILL)
        yield
        process.start()

    @contextmanager
    def paused(self, process):
        os.kill(process.pid, signal.SIGSTOP)
        yield
        os.kill(process.pid, signal.SIGCONT)

    @contextmanager
    def anvil_killed(self, chain):
        """Its gateway rebuilds it."""
        next(child for child in psutil.Process(chain.pid).children() if child.name() == "anvil").kill()
        yield

    @contextmanager
    def cut(self, site):
        kubos, flag = self.trial.network.kubos, self.trial.folder / f"cut-{site}"
        flag.touch()
        ends = [
            pair for other in kubos if other is not kubos[site] for pair in ((kubos[site], other), (other, kubos[site]))
        ]
        for command in ("peering/rm?arg={0.peer_id}", "disconnect?arg=/p2p/{0.peer_id}"):
            for near, far in ends:
                urllib3.request("POST", f"{near.url}/api/v0/swarm/{command.format(far)}")
        yield
        flag.unlink()
        connect_all(kubos)

    def assert_nothing_is_lost(self):
        chain = self.trial.chain
        assert all(chain.view("Consortium", "isAdmitted", address) for address in self.acknowledged)
        assert self.blocks == {at: chain.rpc.call("eth_getBlockByNumber", at, False)["hash"] for at in self.blocks}


LONG = [pytest.mark.long, pytest.mark.timeout(3600)]


@pytest.mark.parametrize(
    ("count", "longest", "rounds", "aggregation"),
    [
        pytest.param(len(FAULTS), 1, 12, "open", id="short"),
        pytest.param(110, 8, 40, "open", id="long", marks=LONG),
        pytest.param(30, 8, 30, "masked", id="masked", marks=LONG),
    ],
)
def test_every_task_finishes_and_passes_the_audit(new_trial, count, longest, rounds, aggregation):
    """Most faults are brief, and some outlast `step.silence`. Two groups over three sites make a cut split both."""
    trial = new_trial(sites=SITES)
    parts = NodeParts(link=partial(CuttableLink, folder=trial.folder))
    trial.add_nodes([parts] * NODES, {"groups.count": 2, "stop.rounds": rounds, "aggregation": aggregation})
    chaos = Chaos(trial, int(os.environ.get("BGFL_CHAOS_SEED", "0")))
    faults = [name for _ in range(count // len(FAULTS)) for name in chaos.random.sample(FAULTS, len(FAULTS))]
    outcomes = Counter()
    while faults:
        task = trial.start_task()
        while faults and not trial.chain.reader.refresh().task(task.number).is_over:
            print("fault:", faults[-1], time.strftime("%X"))
            with chaos.fault(faults.pop()):
                threading.Event().wait(longest * chaos.random.random() ** 3)
            threading.Event().wait(chaos.random.uniform(0, 0.4))
        assert trial.finish().state == State.FINISHED, task.reason
        assert all(seat.may_lead for seat in task.seats.values()), "nobody is punished for an outage"
        assert trial.audit().finding is None
        chaos.assert_nothing_is_lost()
        outcomes.update(Outcome(each.outcome).name for each in task.submissions if each.outcome is not None)
    print(f"{count} faults in {task.number} tasks; submissions: {dict(outcomes)}")


class DyingMasker(Masker):
    """Dies when it is given the prompt that a file names, if it has the role that the file names."""

    def __init__(self, *arguments, folder):
        super().__init__(*arguments)
        self.folder = folder

    def _answer(self, prompt):
        with suppress(FileNotFoundError):
            (self.folder / f"kill-{'leader' if self._session.leads else 'member'}-{prompt.phase}").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super()._answer(prompt)


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_a_masked_task_outlives_a_kill_of_a_member_and_of_a_leader_in_each_phase(trial):
    parts = NodeParts(masker=partial(DyingMasker, folder=trial.folder))
    task = trial.launch([parts] * 5, {"aggregation": "masked", "stop.rounds": 10_000, "step.silence": 3})
    for role, phase in product(("member", "leader"), ("mask", "read", "agree", "open")):
        (order := trial.folder / f"kill-{role}-{phase}").touch()
        trial.wait(lambda: not order.exists() and not all(node.running for node in trial.nodes))
        next(node for node in trial.nodes if not node.running).start()
        enough = task.head.number + 2
        trial.wait(lambda: task.head.number >= enough)  # noqa: B023
    trial.members.client.cancel(task.number)
    trial.finish()
    assert all(seat.may_lead for seat in task.seats.values()), "nobody is punished for an outage"
    assert not any(each.outcome == Outcome.REFUSED for each in task.submissions)
    assert trial.audit().finding is None
