"""What the planner knows of machines and links. It is measured on made-up rows, so it tells nothing of real ones."""

import time
from collections.abc import Callable
from copy import copy
from itertools import pairwise

import numpy as np
import torch

from bgfl.data.rows import Rows
from bgfl.split.messages import Echo, Finish, LinkSpeed, Speed, TimeLayers
from bgfl.split.network import LayerRow
from bgfl.split.precision import narrow, widen
from bgfl.split.segment import Segment
from bgfl.split.wire import Wire

_LEAST_TRIES, _MOST_TRIES, _ENOUGH_SECONDS = 2, 5, 0.02
_SHORT_STEP_SECONDS, _MOST_BATCHES = 0.02, 16


def time_layers(network: LayerRow, order: TimeLayers, pause: Callable[[], None]) -> Speed:
    """C(N, d) / P of Eq. 7: processor time gives each layer's share, and the clock gives the machine's speed.

    Layers that cannot be parted are timed together, and the first is charged for all.
    """
    with torch.no_grad():
        flow = network.flow(network.probe(order.batch_size))

    def batch_through(start: int, stop: int) -> Callable[[], object]:
        segment = Segment(network, start, stop, {})
        return lambda: segment.learn(flow[start].detach(), torch.ones_like)

    whole = batch_through(0, network.size)
    usual, quickest = _sustained(whole, order.seconds, pause), _quickest(whole)
    apart = np.zeros(network.size)
    for start, stop in pairwise([0, *network.cuts, network.size]):
        apart[start] = _quickest(batch_through(start, stop))
    uncut = _time_uncut(network, order.batch_size, quickest)
    return Speed(layers=tuple(usual * apart / apart.sum()), uncut=usual * uncut / quickest)


def _time_uncut(network: LayerRow, batch_size: int, guess: float) -> float:
    """A step's set-up is not a batch's cost, so this is the difference between a longer step and a shorter one."""
    brief = copy(network.learner)
    weights = brief.initial()[0]
    training = brief.blueprint.training.model_copy(update={"epochs": 1, "min_batches": 0, "batch_size": batch_size})
    brief.blueprint = brief.blueprint.model_copy(update={"training": training})
    labels = np.int64 if brief.blueprint.data_schema.kind == "classification" else np.float32

    def seconds_for(batches: int) -> float:
        x = network.probe(batches * batch_size).numpy()
        return _quickest(lambda: brief.train(weights, Rows(x, np.zeros(len(x), labels)), 0))

    more = max(3, min(_MOST_BATCHES, round(_SHORT_STEP_SECONDS / guess)))
    return min(guess, max(guess / 10, (seconds_for(1 + more) - seconds_for(1)) / more))


def time_link(connection: Wire, size: int) -> LinkSpeed:
    """Includes the work that both ends do to pack and encrypt, which on a weak device outweighs the network."""

    def seconds_for(values: int) -> float:
        tensor = torch.zeros(1, values)

        def exchange() -> None:
            connection.send(Echo(), narrow(tensor, 32))
            widen(connection.receive(Echo)[1])

        return _quickest(exchange, time.perf_counter)

    empty, full = seconds_for(1), seconds_for(-(-size // 4))
    connection.send(Finish())
    return LinkSpeed(round_trip=empty, rate=2 * size / max(full - empty, full / 10))


def _sustained(work: Callable[[], object], seconds: float, pause: Callable[[], None]) -> float:
    """The mean over a while. A short burst would miss that a machine is busy, or has only a quota of its processor."""
    work()
    pause()
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds or not count:
        work()
        pause()
        count += 1
    return elapsed / count


def _quickest(work: Callable[[], object], clock: Callable[[], float] = time.thread_time) -> float:
    """The least of a few tries, of which the first only warms caches."""
    times: list[float] = []
    while len(times) < _LEAST_TRIES or (len(times) < _MOST_TRIES and sum(times) < _ENOUGH_SECONDS):
        began = clock()
        work()
        times.append(clock() - began)
    return max(min(times), 1e-7)
