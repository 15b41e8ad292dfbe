"""Which machine trains which layers: Eqs. 7 to 11 of the paper, from measured costs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from math import prod

from bgfl.protocol.split_settings import Bits, SplitStrategy
from bgfl.split.certificates import EDGE
from bgfl.split.messages import LinkSpeed, Speed

_WORTH_LENDING = 0.7
"""A plan must be predicted to take at most this share of the local time, since it discloses more and can fail."""
_KEPT_FOR_A_ROUTE = 16
_MOST_COMBINATIONS, _MOST_SWEEPS = 5000, 8


@dataclass(frozen=True)
class Plan:
    """`hosts` train the segments in order, the device first. A cut after the last layer lends only the loss."""

    hosts: tuple[str, ...]
    cuts: tuple[int, ...] = ()
    moves_labels: bool = False

    def spans(self, layers: int) -> list[tuple[str, int, int]]:
        return [(host, *span) for host, span in zip(self.hosts, pairwise((0, *self.cuts, layers)), strict=True)]

    def describe(self, layers: int) -> str:
        if not self.cuts:
            return "all layers and the loss stay local"
        parts = [
            f"layers {start + 1}-{stop} on {host}" if stop > start + 1 else f"layer {stop} on {host}"
            for host, start, stop in self.spans(layers)
            if stop > start
        ]
        return ", ".join([*parts, f"the loss on {self.hosts[-1 if self.moves_labels else 0]}"])


@dataclass(frozen=True)
class Demand:
    """One device's step."""

    batches: int
    share_labels: bool = False


@dataclass(frozen=True)
class LayerCosts:
    """What was measured. The sizes are of what crosses each cut in a batch, and of each layer's weights."""

    values: Sequence[int]
    weight_bytes: Sequence[int]
    speeds: Mapping[str, Speed]
    links: Mapping[tuple[str, str], LinkSpeed]
    bits: Bits = 32


@dataclass(frozen=True)
class Forecast:
    """Seconds for a step: `alone` with no queue, and `work` on each machine."""

    plan: Plan
    alone: float
    work: Mapping[str, float] = field(repr=False)

    def seconds(self, loads: Mapping[str, float]) -> float:
        """Eq. 7's queue: batches interleave, so a step lasts until its busiest machine has served everyone."""
        return max(self.alone, *(loads[host] for host in self.work))


def forecast(plan: Plan, demand: Demand, costs: LayerCosts) -> Forecast:
    """Eq. 7 for a local plan, and Eq. 8 for the others."""
    layers = len(costs.weight_bytes)
    work, moving = {}, 0.0
    for host, start, stop in plan.spans(layers):
        speed = costs.speeds[host]
        work[host] = demand.batches * (sum(speed.layers[start:stop]) if plan.cuts else speed.uncut)
        if link := costs.links.get((host, EDGE)):
            moving += 2 * sum(costs.weight_bytes[start:stop]) / link.rate
    for pair, cut in zip(pairwise(plan.hosts), plan.cuts, strict=True):
        link = costs.links[pair]
        exchange = link.round_trip + 2 * costs.values[cut] * (costs.bits / 8 if cut < layers else 4) / link.rate
        if not plan.moves_labels:
            exchange += link.round_trip + 2 * costs.values[layers] * 4 / link.rate
        moving += demand.batches * exchange
    return Forecast(plan, sum(work.values()) + moving, work)


def candidates(
    device: str,
    demand: Demand,
    costs: LayerCosts,
    strategy: SplitStrategy,
    choices: Mapping[int, Sequence[tuple[int, ...]]],
) -> list[Forecast]:
    """`choices` holds the ways to make one cut and two. A strategy whose helpers are gone gives way to 'auto'."""
    local = forecast(Plan((device,)), demand, costs)
    lending = [forecast(plan, demand, costs) for plan in _plans(device, demand, costs, strategy, choices)]
    if strategy != "auto":
        return _best_of_each_route(lending) or candidates(device, demand, costs, "auto", choices)
    return [local, *_best_of_each_route([each for each in lending if each.alone <= _WORTH_LENDING * local.alone])]


def _plans(
    device: str,
    demand: Demand,
    costs: LayerCosts,
    strategy: SplitStrategy,
    choices: Mapping[int, Sequence[tuple[int, ...]]],
) -> Iterator[Plan]:
    helpers = [helper for source, helper in costs.links if source == device and helper in costs.speeds]
    if strategy in ("auto", "2"):
        for helper in helpers if strategy == "auto" else {EDGE} & {*helpers}:
            yield from (Plan((device, helper), cuts) for cuts in choices[1])
    if not demand.share_labels or EDGE not in helpers:
        return
    if strategy == "1":
        yield Plan((device, EDGE), (len(costs.weight_bytes),), moves_labels=True)
    if strategy == "auto":
        yield from (Plan((device, EDGE), cuts, moves_labels=True) for cuts in choices[1])
    if strategy in ("auto", "3"):
        for neighbour in (helper for helper in helpers if (helper, EDGE) in costs.links):
            yield from (Plan((device, neighbour, EDGE), cuts, moves_labels=True) for cuts in choices[2])


def _best_of_each_route(forecasts: list[Forecast]) -> list[Forecast]:
    routes: dict[object, list[Forecast]] = defaultdict(list)
    for each in sorted(forecasts, key=lambda each: each.alone):
        routes[each.plan.hosts, each.plan.moves_labels].append(each)
    return [each for route in routes.values() for each in route[:_KEPT_FOR_A_ROUTE]]


def solve(options: Mapping[str, Sequence[Forecast]]) -> dict[str, Forecast]:
    """Eq. 9, with one plan for each device (Eq. 10), so that the sum of their times is least.

    A small site tries every combination. In a larger one, each device in turn takes what lowers the sum most.
    """
    if prod(map(len, options.values())) <= _MOST_COMBINATIONS:
        combinations = (dict(zip(options, picked, strict=True)) for picked in product(*options.values()))
        return min(combinations, key=lambda chosen: sum(predicted_seconds(chosen).values()))
    chosen = {device: forecasts[0] for device, forecasts in options.items()}
    for _ in range(_MOST_SWEEPS):
        before = dict(chosen)
        for device in sorted(options, key=lambda device: -options[device][0].alone):
            others = [each for other, each in chosen.items() if other != device]
            chosen[device] = _best_beside(others, options[device])
        if chosen == before:
            break
    return chosen


def _best_beside(others: list[Forecast], options: Sequence[Forecast]) -> Forecast:
    queued = _loads(others)

    def total(option: Forecast) -> float:
        loads = {**queued, **{host: queued[host] + work for host, work in option.work.items()}}
        return sum(each.seconds(loads) for each in (*others, option))

    return min(options, key=total)


def predicted_seconds(chosen: Mapping[str, Forecast]) -> dict[str, float]:
    """Each device's time, queues included. The site's step takes the longest."""
    loads = _loads(list(chosen.values()))
    return {device: each.seconds(loads) for device, each in chosen.items()}


def _loads(forecasts: list[Forecast]) -> Mapping[str, float]:
    loads: Counter[str] = Counter()
    for each in forecasts:
        loads.update(each.work)
    return loads
