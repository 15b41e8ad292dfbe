"""Blocks keep the right time when the machine's clock does not."""

import json
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from bgfl.services import tools
from bgfl.services.sequencer import clock, transactions
from bgfl.services.sequencer.sequencer import Sequencer
from tests.testbed.support import ADMIN

DAY = 86_400


@pytest.fixture
def machine(monkeypatch):
    """Its `true` time moves only when it is told to, and its wall clock is `wrong` by so many seconds."""
    machine = SimpleNamespace(true=int(time.time()) + 1000, wrong=0)
    clocks = {"time": lambda: machine.true + machine.wrong, "clock_gettime": lambda _: machine.true - 10**9}
    monkeypatch.setattr(clock, "time", SimpleNamespace(**clocks))
    monkeypatch.setattr(clock.SteadyClock, "keep_looking", lambda _: None)
    return machine


@pytest.mark.parametrize("wrong_at_start", [0, DAY])
def test_a_brief_jump_leaves_no_trace_in_the_blocks(machine, tmp_path, wrong_at_start):
    began, times, machine.wrong = machine.true, [], wrong_at_start
    with closing(Sequencer(tmp_path, tools.find("anvil"), ADMIN.address)) as sequencer:
        for nonce, wrong in enumerate([0, -DAY, 0] if wrong_at_start else [0, DAY, 0, -DAY, 0]):
            machine.true, machine.wrong = machine.true + 2, wrong
            sequencer.send(transactions.parse(ADMIN.sign(sequencer.chain_id, nonce, ADMIN.address), sequencer.chain_id))
            block = json.loads(b"{" + sequencer.read("eth_getBlockByNumber", '["latest", false]'))["result"]
            times.append(int(block["timestamp"], 16) - began)
    assert times == ([2, 2, 6] if wrong_at_start else [2, 4, 6, 6, 10])


def test_a_clock_that_was_put_right_is_believed_after_a_while(machine):
    machine.wrong = -DAY
    steady = clock.SteadyClock()
    machine.wrong = 0
    assert steady.now() == machine.true - DAY
    machine.true += clock.SETTLING_SECONDS
    assert steady.now() == machine.true
