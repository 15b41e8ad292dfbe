from bgfl.protocol.grouping import Claim, merge_small
from bgfl.protocol.masking.messages import Offer, Standing
from bgfl.protocol.screening.masked import Look, cells_for, left_off_roster, next_standing, shared_out
from bgfl.protocol.turn import Turn, TurnMember
from bgfl.protocol.verdicts import Ruling, Verdict
from tests.masking.group import PLACE

SOUND, BACKWARDS, HUGE = Look(0, 200), Look(0, -100), Look(300, 900)


def turn_of(count):
    return Turn(
        1, 1, 1, 1, 0, {seat: TurnMember("", 1, 1, False, 0, None, seat) for seat in range(1, count + 1)}, 0, None, ()
    )


def cells(*looks):
    return cells_for(turn_of(len(looks)), dict(enumerate(looks, 1)))


def test_suspects_are_summed_apart_where_both_sums_can_have_three_organisations():
    assert cells(*[SOUND] * 7) == ((1, 2, 3, 4, 5, 6, 7),)
    assert cells(SOUND, BACKWARDS, SOUND, Look(0, 50), HUGE, SOUND, SOUND) == ((2, 4, 5), (1, 3, 6, 7))
    assert cells(SOUND, BACKWARDS, SOUND, SOUND, SOUND) == ((1, 2, 3, 4, 5),)
    assert cells(SOUND, BACKWARDS) == ()


def test_those_below_a_wide_gap_are_summed_apart_and_an_even_spread_is_not():
    def travelling(*travels):
        return cells(*(Look(0, travel) for travel in travels))

    assert travelling(410, 190, 425, 200, 440, 220, 450) == ((2, 4, 6), (1, 3, 5, 7))
    assert travelling(*range(200, 480, 40)) == ((1, 2, 3, 4, 5, 6, 7),)
    assert travelling(200, 210, 220, 230, 240, 250, 900) == ((1, 2, 3, 4, 5, 6, 7),)


def test_only_a_suspect_loses_credit_for_a_sum_and_only_the_others_gain_any():
    weights, looks = {1: 10, 2: 20, 3: 30}, {1: SOUND, 2: SOUND, 3: BACKWARDS}
    rulings, struck = shared_out(Ruling(verdict=Verdict.HARMFUL, reason="x", weight=0), weights, looks)
    assert [each.verdict for each in rulings.values()] == [Verdict.NEUTRAL, Verdict.NEUTRAL, Verdict.HARMFUL]
    assert struck == {3}
    rulings, struck = shared_out(Ruling(verdict=Verdict.HELPFUL, reason="", weight=60), weights, looks)
    assert [(each.verdict, each.weight) for each in rulings.values()][1:] == [
        (Verdict.HELPFUL, 20),
        (Verdict.NEUTRAL, 30),
    ]
    assert not struck


def test_each_strike_keeps_a_member_out_for_longer_and_being_kept_takes_one_back():
    harmful, kept = (
        Ruling(verdict=Verdict.HARMFUL, reason="", weight=0),
        Ruling(verdict=Verdict.NEUTRAL, reason="", weight=1),
    )
    once = next_standing(Standing(), harmful, is_struck=True)
    twice = next_standing(once, harmful, is_struck=True)
    assert (once.turns_out, twice.turns_out) == (3, 9)
    assert next_standing(twice, kept, is_struck=False) == Standing(strikes=1, turns_out=8)


def test_one_that_sits_out_is_recalled_only_if_the_sum_needs_it():
    offers = dict.fromkeys(range(1, 5), Offer(place=PLACE, sizes=(0, 0), keys=dict.fromkeys(range(1, 5), "00" * 32)))
    standing = {1: Standing(), 2: Standing(), 3: Standing(strikes=2, turns_out=1), 4: Standing(strikes=1, turns_out=1)}
    assert list(left_off_roster(turn_of(4), offers, offers.values(), standing)) == [3]


def test_a_group_that_is_too_small_joins_the_nearest():
    claims = {name: Claim(1, 1, 1, x, 0) for name, x in zip("abcdefg", (0, 0, 0, 80, 100, 100, 100), strict=True)}
    groups = [list("abc"), ["d"], list("efg")]
    merge_small(groups, claims, lambda nodes: len(nodes) >= 3)
    assert groups == [list("abc"), list("efgd")]
