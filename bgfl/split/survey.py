"""Measuring a site for one task, and keeping the plans that follow from it."""

import logging
import math
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from bgfl.protocol.errors import BgflError
from bgfl.protocol.settings import TaskSettings
from bgfl.split.certificates import EDGE
from bgfl.split.edge import DeviceLine, at_once
from bgfl.split.measuring import time_layers
from bgfl.split.messages import LinkSpeed, Speed, TimeLayers, TimeLink
from bgfl.split.network import LayerRow
from bgfl.split.planner import Demand, Forecast, LayerCosts, candidates, predicted_seconds, solve
from bgfl.split.wire import nothing

log = logging.getLogger(__name__)

_FRESH_SECONDS = 300
_TIMING_SECONDS = 0.25
_CLEAR_GAIN, _SECOND_LOOKS = 0.35, 3
_NEIGHBOURS_TRIED = 4
_LEAST_PROBE, _MOST_PROBE = 1 << 14, 1 << 18


class Survey:
    """`rows` gives the rows of each device that takes part; one that only helps has none."""

    def __init__(
        self, task: str, settings: TaskSettings, network: LayerRow, rows: Mapping[DeviceLine, int], patience: float
    ) -> None:
        self._task, self._settings, self._network, self._rows = task, settings, network, dict(rows)
        self._patience = patience
        self._batch_size = max(2, min(settings.training.batch_size, max(rows.values(), default=0)))
        self._lock = threading.Lock()
        self._costs = self._measure()
        self._taken = time.monotonic()
        self.forecasts = self._solve()
        for _ in range(_SECOND_LOOKS):
            if settings.split == "auto" and self._is_a_close_call():
                self._look_again()

    def holds_for(self, rows: Mapping[DeviceLine, int]) -> bool:
        return rows == self._rows and time.monotonic() - self._taken < _FRESH_SECONDS

    @property
    def slowest_batch(self) -> float:
        return max(sum(speed.layers) for speed in self._costs.speeds.values())

    def plan_without(self, helper: str) -> bool:
        """The helper is not used until the next survey. False if it had been given up already."""
        with self._lock:
            links = {pair: link for pair, link in self._costs.links.items() if pair[1] != helper}
            if links == self._costs.links:
                return False
            self._costs = replace(self._costs, links=links)
            self.forecasts = self._solve()
            return True

    def account(self) -> list[str]:
        """Each device's plan and its predicted time, in words."""
        sentences = []
        for device, seconds in predicted_seconds(self.forecasts).items():
            plan = self.forecasts[device].plan
            against = f", against {self._local_seconds(device):.3g} s locally" if plan.cuts else ""
            sentences.append(
                f"{device}: {plan.describe(self._network.size)}; predicted {seconds:.3g} s a step{against}"
            )
        return sentences

    def _local_seconds(self, device: str) -> float:
        return self._demands()[device].batches * self._costs.speeds[device].uncut

    def _is_a_close_call(self) -> bool:
        """Whether a device lends for a gain that a busy moment, while it was timed, could explain."""
        lending = {device: each.alone for device, each in self.forecasts.items() if each.plan.cuts}
        return any(seconds > _CLEAR_GAIN * self._local_seconds(device) for device, seconds in lending.items())

    def _look_again(self) -> None:
        """Each machine keeps its better time."""
        again, speeds = self._speeds(), self._costs.speeds
        best = {host: min(speed, again.get(host, speed), key=lambda each: each.uncut) for host, speed in speeds.items()}
        self._costs = replace(self._costs, speeds=best)
        self.forecasts = self._solve()

    def _solve(self) -> dict[str, Forecast]:
        strategy, cuts = self._settings.split, self._settings.split_cuts
        choices = {count: [cuts] if len(cuts) == count else self._network.choices(count) for count in (1, 2)}
        demands = self._demands().items()
        return solve({device: candidates(device, demand, self._costs, strategy, choices) for device, demand in demands})

    def _demands(self) -> dict[str, Demand]:
        training = self._settings.training
        return {
            line.name: Demand(
                training.epochs_for(rows) * math.ceil(rows / min(training.batch_size, self._batch_size)),
                line.share_labels,
            )
            for line, rows in self._rows.items()
            if rows and line.name in self._costs.speeds
        }

    def _measure(self) -> LayerCosts:
        network, specs = self._network, self._network.learner.manifest.tensors
        values = [width * self._batch_size for width in network.widths]
        weight_bytes = [
            sum(np.dtype(specs[name].dtype).itemsize * math.prod(specs[name].shape) for name in names)
            for names in (network.tensor_names(layer, layer + 1) for layer in range(network.size))
        ]
        speeds = self._speeds()
        lines = [line for line in self._rows if line.name in speeds]
        lenders = [line for line in lines if line.address and self._settings.split in ("auto", "3")]
        lenders.sort(key=lambda line: (self._rows[line] > 0, speeds[line.name].uncut))
        size = max(_LEAST_PROBE, min(_MOST_PROBE, 4 * max(values[cut] for cut in (*network.cuts, network.size))))

        def links_of(line: DeviceLine) -> dict[tuple[str, str], LinkSpeed]:
            neighbours = [lender for lender in lenders if lender is not line and self._rows[line]][:_NEIGHBOURS_TRIED]
            helpers = {EDGE: None} | {neighbour.name: neighbour.address for neighbour in neighbours}
            timed = {helper: self._link(line, helper, address, size) for helper, address in helpers.items()}
            return {(line.name, helper): link for helper, link in timed.items() if link}

        links = {pair: link for each in at_once(links_of, lines) for pair, link in each.items()}
        return LayerCosts(values, weight_bytes, speeds, links, self._settings.split_bits)

    def _speeds(self) -> dict[str, Speed]:
        seconds = _TIMING_SECONDS if self._settings.split == "auto" else _TIMING_SECONDS / 10
        order = TimeLayers(task=self._task, batch_size=self._batch_size, seconds=seconds)
        with ThreadPoolExecutor() as pool:  # at the same time, so that machines which share a host meet the same load
            own = pool.submit(time_layers, self._network, order, nothing)
            found = zip(self._rows, at_once(lambda line: self._speed(line, order), self._rows), strict=True)
        return {EDGE: own.result()} | {line.name: speed for line, speed in found if speed}

    def _speed(self, line: DeviceLine, order: TimeLayers) -> Speed | None:
        try:
            speed = line.ask(order)[0].speed
        except BgflError as error:
            log.warning("cannot measure %s: %s", line.name, error)
            return None
        return speed if speed and len(speed.layers) == self._network.size else None

    def _link(self, line: DeviceLine, helper: str, address: str | None, size: int) -> LinkSpeed | None:
        order = TimeLink(task=self._task, helper=helper, address=address, size=size, patience=self._patience)
        try:
            return line.ask(order)[0].link
        except BgflError as error:
            log.warning("%s cannot use %s as a helper: %s", line.name, helper, error)
            return None
