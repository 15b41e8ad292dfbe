import itertools
import random
from unittest.mock import Mock

import pytest

from bgfl.protocol.settings import TaskSettings
from bgfl.split.messages import LinkSpeed, Speed
from bgfl.split.planner import Demand, LayerCosts, Plan, candidates, forecast, predicted_seconds, solve
from bgfl.split.survey import Survey

LAYERS = (0.001, 0.008, 0.001)
CHOICES = {1: [(1,), (2,)], 2: [(1, 2)]}
LAN = LinkSpeed(round_trip=0.001, rate=1e8)


def site(slowness, link=LAN, lenders=(), edge=1, bits=32):
    speeds = {
        name: Speed(layers=[factor * cost for cost in LAYERS], uncut=factor * sum(LAYERS))
        for name, factor in {**slowness, "edge": edge}.items()
    }
    links = {(name, helper): link for name in slowness for helper in ("edge", *lenders) if helper != name}
    return LayerCosts([5000, 25_000, 2500, 250], [1000, 500_000, 4000], speeds, links, bits)


def options(costs, devices, strategy="auto", share_labels=False):
    return {name: candidates(name, Demand(100, share_labels), costs, strategy, CHOICES) for name in devices}


def plan(costs, **rules):
    return solve(options(costs, "a", **rules))["a"].plan


def test_the_times_are_those_of_equations_7_and_8():
    costs, demand = site({"a": 10, "b": 2}, lenders="b"), Demand(100)
    assert forecast(Plan(("a",)), demand, costs).alone == pytest.approx(10 + 2 * 505_000 / 1e8)
    exchanges = 100 * (0.001 + 2 * 100_000 / 1e8 + 0.001 + 2 * 1000 / 1e8)
    assert forecast(Plan(("a", "edge"), (1,)), demand, costs).alone == pytest.approx(1 + 0.9 + exchanges + 2e3 / 1e8)
    exchanges = 100 * (0.001 + 2 * 100_000 / 1e8 + 0.001 + 2 * 10_000 / 1e8)
    three = forecast(Plan(("a", "b", "edge"), (1, 2), moves_labels=True), demand, costs)
    assert three.alone == pytest.approx(1 + 1.6 + 0.1 + exchanges + 2 * 501_000 / 1e8)


def test_a_slow_device_lends_and_a_fast_one_stays_local():
    assert plan(site({"a": 10})) == Plan(("a", "edge"), (1,))
    assert plan(site({"a": 1})) == Plan(("a",))


@pytest.mark.parametrize(("timings", "lends"), [([2.2, 2.2, 1], False), ([2.2] * 4, True), ([10], True)])
def test_a_device_that_lends_for_a_small_gain_is_timed_again(monkeypatch, timings, lends):
    costs = [site({"a": slowness}, LinkSpeed(round_trip=0, rate=1e12)) for slowness in timings]
    monkeypatch.setattr(Survey, "_measure", lambda _: costs.pop(0))
    monkeypatch.setattr(Survey, "_speeds", lambda _: costs.pop(0).speeds)
    device = Mock(share_labels=False)
    device.name = "a"
    survey = Survey("task", TaskSettings(split="auto"), Mock(choices=CHOICES.get), {device: 1000}, patience=1)
    assert (bool(survey.forecasts["a"].plan.cuts), costs) == (lends, [])


def test_a_slow_link_keeps_it_local_unless_fewer_bits_make_up_for_it():
    slow = LinkSpeed(round_trip=0.001, rate=2e6)
    assert plan(site({"a": 10}, slow)) == Plan(("a",))
    assert plan(site({"a": 10}, slow, bits=8)) == Plan(("a", "edge"), (1,))


def test_it_picks_a_neighbour_that_is_quicker_than_the_edge_server():
    assert plan(site({"a": 10, "b": 1}, lenders="b", edge=5)) == Plan(("a", "b"), (1,))


def test_labels_move_only_where_that_is_allowed():
    costs = site({"a": 10, "b": 1}, lenders="b")
    assert plan(costs, share_labels=True).moves_labels
    for strategy in ("auto", "1", "2", "3"):
        assert not any(each.plan.moves_labels for each in options(costs, "a", strategy)["a"])


def test_the_queue_sends_some_devices_to_a_slower_helper():
    costs = site(dict.fromkeys("abcdef", 10) | {"h": 2}, lenders="h")
    chosen = solve(options(costs, "abcdef"))
    assert sorted(each.plan.hosts[1] for each in chosen.values()) == ["edge"] * 4 + ["h"] * 2
    assert max(predicted_seconds(chosen).values()) == pytest.approx(4 * 0.9)


@pytest.mark.parametrize("seed", range(15, 20))
def test_a_small_site_gets_the_best_of_all_combinations(seed):
    draw = random.Random(seed)
    costs = site({name: draw.uniform(1, 20) for name in "abch"}, lenders="abh", edge=draw.uniform(1, 8))
    each = options(costs, "abc")

    def total(chosen):
        return sum(predicted_seconds(chosen).values())

    best = min(total(dict(zip(each, picked, strict=True))) for picked in itertools.product(*each.values()))
    assert total(solve(each)) == best
