from hypothesis import given
from hypothesis import strategies as st

from bgfl.protocol.screening.measures import DOUBLING
from bgfl.protocol.screening.sites import SiteReading, View, screen
from bgfl.protocol.site_scores import chosen, pooled
from bgfl.protocol.verdicts import Verdict

LIES = st.lists(st.floats(-1e9, 1e9), min_size=6, max_size=6)


def with_lies(honest, lies):
    """Four honest organisations and two liars, for versions 0, 1 and 2."""
    return {at: dict(enumerate([score] * 4 + lies[2 * at : 2 * at + 2])) for at, score in enumerate(honest)}


@given(LIES)
def test_a_third_of_the_sites_can_neither_choose_a_worse_version_nor_keep_a_bad_last_one(lies):
    assert chosen(2, with_lies([0.1, 0.8, 0.9], lies), 6) == 2
    assert chosen(2, with_lies([0.5, 0.9, 0.2], lies), 6) == 1
    assert pooled([0.9] * 4 + lies[:2]) == 0.9


def test_version_0_can_be_the_result():
    assert chosen(1, {0: {1: 0.9, 2: 0.9}, 1: {1: 0.8, 2: 0.8}}, 2) == 0


def test_a_minority_that_alone_reports_chooses_nothing():
    assert chosen(1, {0: {1: 0.9}, 1: {1: 0.1}}, 3) == 1


def test_a_leaders_word_and_an_outsized_update_cost_weight_but_never_credit():
    sizes = {1: (0, 0, View.PLAUSIBLE), 2: (0, 0, View.HARMFUL), 3: (5 * DOUBLING, 0, View.PLAUSIBLE)}
    readings = {seat: SiteReading(seat, *each) for seat, each in sizes.items()}
    rulings = screen(dict.fromkeys(sizes, 1024), readings, {4: 0})
    assert [each.weight for each in rulings.values()] == [1024, 0, 1]
    assert {each.verdict for each in rulings.values()} == {Verdict.NEUTRAL}


def test_going_backwards_costs_weight_only_if_the_update_is_also_large_or_unconvincing():
    plain, large = (0, -500, View.PLAUSIBLE), (2 * DOUBLING, -1, View.PLAUSIBLE)
    sizes = {1: plain, 2: (0, -500, View.UNCONVINCING), 3: (0, -10, View.UNCONVINCING), 4: large}
    rulings = screen(dict.fromkeys(sizes, 8), {seat: SiteReading(seat, *each) for seat, each in sizes.items()}, {})
    assert [each.weight for each in rulings.values()] == [8, 0, 8, 0]


def test_a_minority_of_tiny_updates_does_not_make_the_rest_outsized():
    rulings = screen({1: 100}, {1: SiteReading(1, 0, 0, View.PLAUSIBLE)}, {2: -5000, 3: -5000, 4: 0, 5: 0})
    assert rulings[1].weight == 100
