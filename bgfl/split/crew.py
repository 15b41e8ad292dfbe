"""A site's devices at work on one task. The edge server plans their steps and averages them into one update."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import numpy as np
from torch import Tensor

from bgfl.data.rows import Rows
from bgfl.learning.learner import Learner
from bgfl.protocol.errors import BgflError, InputError, ProtocolError, UnavailableError
from bgfl.protocol.merging import average, change_between
from bgfl.protocol.task import Specification
from bgfl.protocol.tensors import Tensors
from bgfl.split.certificates import EDGE
from bgfl.split.edge import DeviceLine, EdgeServer, at_once
from bgfl.split.messages import Done, Forget, Hop, Lend, Offer, Prepare, Ready, SendLabels, Train
from bgfl.split.network import LayerRow
from bgfl.split.planner import Plan
from bgfl.split.survey import Survey
from bgfl.split.wire import RefusedError

log = logging.getLogger(__name__)

_BATCHES_OF_PATIENCE = 20


class Crew:
    """`announce` is told each device's plan, with its predicted time, whenever the plans are made."""

    def __init__(
        self, edge: EdgeServer, specification: Specification, publisher: str, announce: Callable[[str], None] = log.info
    ) -> None:
        self._edge, self._settings, self._manifest = edge, specification.settings, specification.manifest
        self._task, self._announce = secrets.token_hex(8), announce
        self._offer = Offer(task=self._task, specification=specification, publisher=publisher)
        self._rows: dict[DeviceLine, int] = {}
        self._claims: dict[DeviceLine, int] = {}
        self._refusals: dict[DeviceLine, str] = {}
        self._prepared: set[DeviceLine] = set()
        self._labels: dict[DeviceLine, Rows] = {}
        self._frozen: Tensors = {}
        self._round = 1
        self._network: LayerRow | None = None
        self.survey: Survey | None = None

    def __len__(self) -> int:
        """The rows that the connected devices claim."""
        return sum(self._claims.get(line, 0) for line in self._edge.lines())

    def gather(self) -> None:
        """Offers the task to the devices. Raises if none of them can train on it."""
        at_once(self._make_offer, self._edge.lines())  # also finds the lines of devices that are gone
        at_once(self._make_offer, self._edge.lines(self._edge.config.wait))
        if len(self):
            return
        if self._refusals:
            raise InputError(next(iter(self._refusals.values())))
        fault = InputError if len(self._edge.lines()) == len(self._edge.config.names) else UnavailableError
        raise fault(f"no device is connected that has the dataset '{self._settings.dataset}'")

    def prepare(self, learner: Learner, frozen: Tensors) -> None:
        """`learner` is for this crew alone."""
        self._frozen = frozen
        if self._settings.split != "off":
            self._network = LayerRow(learner)
            self._network.check(self._settings.split, self._settings.split_cuts)

    def train(self, base: Tensors, seed: int, round: int = 1) -> Tensors:
        """The mean of the devices' changes, by their rows. A device that fails is left out of this step."""
        rows, self._round = self._muster(), round
        if self._network and not (self.survey and self.survey.holds_for(rows)):
            self.survey = Survey(self._task, self._settings, self._network, rows, self._edge.config.silence)
            self._announce_plans(self.survey)
        lines = {line.name: line for line in rows}
        working = {self._edge.config.names.index(line.name): line for line in rows if rows[line]}
        steps = at_once(lambda index: self._step(working[index], lines, base, seed + index), working)
        trained = {index: weights for index, weights in zip(working, steps, strict=True) if weights is not None}
        if not trained:
            raise UnavailableError("none of the site's devices finished the step")
        shares = {index: rows[working[index]] for index in trained}
        return average(self._manifest, shares, lambda index: change_between(self._manifest, base, trained.pop(index)))

    def close(self) -> None:
        """Lets the devices free the task's rows and model, without waiting for one that is still at work."""

        def forget(line: DeviceLine) -> None:
            with suppress(BgflError):
                line.ask(Forget(task=self._task))

        for line in list(self._rows):
            threading.Thread(target=forget, args=(line,), name="forget", daemon=True).start()

    def _make_offer(self, line: DeviceLine) -> None:
        if line in self._rows or line in self._refusals:
            return
        try:
            done = line.ask(self._offer)[0]
            self._rows[line], self._claims[line] = done.rows, done.claimed
        except BgflError as error:
            log.warning("a device does not take part: %s", error)
            if isinstance(error, RefusedError):
                self._refusals[line] = str(error)

    def _muster(self) -> dict[DeviceLine, int]:
        """The devices that are ready now. One that has come late, or come back, is offered the task first."""

        def is_ready(line: DeviceLine) -> bool:
            self._make_offer(line)
            if line in self._rows and line not in self._prepared:
                with suppress(BgflError):
                    line.ask(Prepare(task=self._task), self._frozen)
                    self._prepared.add(line)
            return line in self._prepared

        lines = self._edge.lines()
        self._labels = {line: labels for line, labels in self._labels.items() if line in lines}
        return {line: self._rows[line] for line, ready in zip(lines, at_once(is_ready, lines), strict=True) if ready}

    def _step(self, line: DeviceLine, lines: dict[str, DeviceLine], base: Tensors, seed: int) -> Tensors | None:
        """When a helper fails, the step begins again from the same weights and seed, so its result is the same."""
        survey, local = self.survey, Plan((line.name,))
        failed: set[str] = set()
        while True:
            forecast = survey.forecasts.get(line.name) if survey else None
            plan = forecast.plan if forecast and failed.isdisjoint(forecast.plan.hosts) else local
            try:
                trained = self._follow(plan, lines, base, seed)
                self._manifest.check(trained)
            except (BgflError, TimeoutError) as error:
                if survey is None or plan == local or line.ended.is_set():
                    log.warning("%s is left out of this step: %s", line.name, error)
                    return None
                log.warning("%s plans again without %s: %s", line.name, plan.hosts[1], error)
                failed.add(plan.hosts[1])
                if plan.hosts[1] != EDGE and survey.plan_without(plan.hosts[1]):
                    self._announce_plans(survey)
            else:
                return trained

    def _follow(self, plan: Plan, lines: dict[str, DeviceLine], base: Tensors, seed: int) -> Tensors:
        """Helpers are set up from the far end, so that each is ready before the one that sends to it."""
        line, network, patience = lines[plan.hosts[0]], self._network, self._patience()
        bits = self._settings.split_bits
        job = Train(task=self._task, start=0, stop=None, seed=seed, patience=patience, bits=bits, round=self._round)
        if network is None or not plan.cuts:
            return line.ask(job, base)[1]
        if plan.cuts[0] == network.size:
            job = job.model_copy(update={"bits": 32})  # only outputs cross
        spans, onward = plan.spans(network.size), None
        collectors: list[Callable[[], Tensors]] = []
        with ExitStack() as loans:
            for borrower, (host, start, stop) in reversed(list(zip(plan.hosts, spans[1:], strict=False))):
                hop = Hop(
                    helper=host, address=None if host == EDGE else lines[host].address, ticket=secrets.token_hex(16)
                )
                terms = job.model_dump(include={"task", "patience", "bits", "round"})
                loan = Lend(**terms, start=start, stop=stop, onward=onward, ticket=hop.ticket, borrower=borrower)
                weights = {name: base[name] for name in network.tensor_names(start, stop)}
                if host == EDGE:
                    labels = self._label_batches(network, line, seed) if plan.moves_labels else None
                    trained = loans.enter_context(self._edge.helper.lend(loan, network, weights, labels))
                    collectors.append(partial(trained.result, patience))
                else:
                    collectors.append(loans.enter_context(self._borrow(hop, loan, weights)))
                onward = hop
            job = job.model_copy(update={"stop": plan.cuts[0], "onward": onward})
            front = line.ask(job, {name: base[name] for name in network.tensor_names(0, plan.cuts[0])})[1]
            return front | {name: tensor for collect in collectors for name, tensor in collect().items()}

    @contextmanager
    def _borrow(self, hop: Hop, loan: Lend, weights: Tensors) -> Iterator[Callable[[], Tensors]]:
        """The loan lasts as long as this connection to the neighbour."""
        with self._edge.dial(hop.helper, hop.address, loan.patience) as connection:
            connection.send(loan, weights)
            connection.receive(Ready)

            def collect() -> Tensors:
                connection.send(Done())
                return connection.receive(Done)[1]

            yield collect

    def _label_batches(self, network: LayerRow, line: DeviceLine, seed: int) -> Iterator[Tensor]:
        """Labels come once, straight from the device. The seed gives the order in which it will take its rows."""
        if line not in self._labels:
            y = line.ask(SendLabels(task=self._task))[1].get("y")
            if y is None or y.shape != (self._rows[line],):
                raise ProtocolError(f"{line.name} did not send one label for each row")
            self._labels[line] = Rows(np.empty((len(y), 0), np.float32), y)
        return (y for _, y in network.batches(self._labels[line], seed))

    def _patience(self) -> float:
        """How long to wait for one batch's answer."""
        return self._edge.config.silence + (_BATCHES_OF_PATIENCE * self.survey.slowest_batch if self.survey else 0)

    def _announce_plans(self, survey: Survey) -> None:
        for sentence in survey.account():
            self._announce(sentence)
