"""Nodes that are slow, thinly connected, or offline for part of the time."""

import math
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bgfl.chain.state import Submission, Vote
from bgfl.data.rows import Rows
from bgfl.leader.inbox import Assignment, StepInbox
from bgfl.leader.leading import Leader, Result
from bgfl.leader.session import TaskSession
from bgfl.leader.voting import Voter
from bgfl.local.buffers import Data
from bgfl.node.links import HttpLink, Said
from bgfl.node.trainer import Trainer
from bgfl.protocol.errors import InputError
from bgfl.protocol.masking.messages import Prompt
from bgfl.protocol.messages import SignedHeader, StepId
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.traffic import Meter
from bgfl.protocol.turn import Turn
from bgfl.testbed.nodes import NodePlan

_NUMBER = r"(\d{1,6}(?:\.\d+)?)"
_NO_NETWORK = "the network"


@dataclass(frozen=True)
class Conditions:
    """`speed` is in rows a second, and `bandwidth` in Mbit/s. Each node is offline for that share of every `period`."""

    speed: float | None = None
    slow_nodes: int = 0
    slowdown: float = 1
    bandwidth: float | None = None
    offline: float = 0
    period: float = 20

    @classmethod
    def parse(cls, speed: float | None, slow: str | None, bandwidth: float | None, offline: str | None) -> Conditions:
        if not all(map(math.isfinite, (speed or 0, bandwidth or 0))):
            raise InputError("--speed and --bandwidth take finite numbers")
        slowed = re.fullmatch(rf"(\d{{1,5}}):{_NUMBER}", slow or "0:1")
        if slowed is None or float(slowed[2]) < 1:
            raise InputError(f"--slow takes COUNT:TIMES, such as 2:10 for two nodes ten times slower, not '{slow}'")
        away = re.fullmatch(rf"(0|0?\.\d+)(?::{_NUMBER})?", offline or "0")
        if away is None or not float(away[2] or cls.period):
            raise InputError(f"--offline takes SHARE or SHARE:SECONDS, such as 0.3:20, not '{offline}'")
        return cls(speed, int(slowed[1]), float(slowed[2]), bandwidth, float(away[1]), float(away[2] or cls.period))

    def slow_ones(self, nodes: int, seed: int) -> set[int]:
        if self.slow_nodes > nodes:
            raise InputError(f"there cannot be {self.slow_nodes} slow nodes among {nodes}")
        return set(np.random.default_rng([seed, 3]).permutation(nodes)[: self.slow_nodes].tolist())

    def adjustment(self, nodes: int, seed: int) -> Callable[[int, NodePlan], NodePlan]:
        """Outages are spread evenly over the period, so that about the same number are offline at any time."""
        slow, places = self.slow_ones(nodes, seed), np.random.default_rng([seed, 4]).permutation(nodes).tolist()

        def adjust(index: int, plan: NodePlan) -> NodePlan:
            parts, slowdown = plan.parts, self.slowdown if index in slow else 1
            if self.speed or slowdown > 1:
                parts = replace(parts, trainer=partial(Paced, parts.trainer, self.speed, slowdown))
            if self.bandwidth or self.offline:
                line = Line(self.bandwidth, self.offline, self.period, places[index] / nodes)
                link, leader, voter = partial(LineLink, line), partial(LineLeader, line), partial(LineVoter, line)
                parts = replace(parts, link=link, leader=leader, voter=voter)
            return replace(plan, parts=parts)

        return adjust


class Paced:
    def __init__(
        self,
        trainer: Callable[[TaskSession, Rows], Trainer],
        speed: float | None,
        slowdown: float,
        session: TaskSession,
        rows: Rows,
    ) -> None:
        self._trainer, self._slowdown, self._closed = trainer(session, rows), slowdown, session.closed
        self._seconds = len(rows) * session.context.settings.training.epochs / speed if speed else None

    def train(self, base: Tensors, place: StepId) -> Tensors:
        began = time.monotonic()
        change = self._trainer.train(base, place)
        took = time.monotonic() - began
        self._closed.wait(self._slowdown * (self._seconds or took) - took)
        return change


@dataclass(frozen=True)
class Line:
    """One node's connection. Its outages go by the clock, which all the nodes share."""

    bandwidth: float | None
    offline: float
    period: float
    phase: float

    def seconds_offline(self, now: float) -> float:
        """How long the outage has yet to last; once it is over, less than zero by as long as it has been."""
        return self.period * (self.offline - (now / self.period + self.phase) % 1)

    def carry(self, size: int = 0) -> None:
        """Returns when so many bytes would have crossed it."""
        time.sleep(8 * size / (1e6 * self.bandwidth) if self.bandwidth else 0)
        time.sleep(max(0, self.seconds_offline(time.time())))


class LineLink(HttpLink):
    def __init__(self, line: Line, session: TaskSession, endpoint: str, meter: Meter) -> None:
        super().__init__(session, endpoint, meter)
        self._line = line

    def ping(self) -> None:
        self._line.carry()
        super().ping()

    def work(self, *, with_weights: bool = True) -> Assignment | None:
        self._line.carry()
        assignment = super().work(with_weights=with_weights)
        self._line.carry(len(assignment.sealed_weights) if assignment else 0)
        return assignment

    def deliver(self, header: SignedHeader, envelope: Data) -> None:
        self._line.carry(len(envelope))
        super().deliver(header, envelope)

    def talk(self, said: Said | None) -> Prompt | None:
        self._line.carry(len(said.upload) if said and said.upload else 0)
        return super().talk(said)


class LineLeader(Leader):
    """While it is offline, its members get no answer and the chain gets no submission."""

    def __init__(self, line: Line, session: TaskSession, inbox: StepInbox) -> None:
        super().__init__(session, inbox)
        self._line = line
        if line.offline:
            threading.Thread(target=self._come_and_go, name="outages", daemon=True).start()

    def submit(self, turn: Turn, result: Result) -> None:
        self._line.carry(len(result.change.data) if result.change else 0)
        super().submit(turn, result)

    def _come_and_go(self) -> None:
        line = self._line
        while self.session.is_active:
            left = line.seconds_offline(time.time())
            self.inbox.note_reach(_NO_NETWORK, is_reached=left <= 0)
            self.session.closed.wait(left if left > 0 else left + line.period * (1 - line.offline))


class LineVoter(Voter):
    def __init__(self, line: Line, session: TaskSession, leader: Leader) -> None:
        super().__init__(session, leader)
        self._line = line

    def decide(self, submission: Submission) -> Vote:
        vote = super().decide(submission)
        self._line.carry()
        return vote
