import pytest
from hypothesis import given
from hypothesis import strategies as st

from bgfl.protocol.screening.readings import Blend, Size, Solo, SoloReading
from bgfl.protocol.screening.rule import MOST_HEARINGS, Findings, screen
from bgfl.protocol.verdicts import Verdict

HELPFUL, NEUTRAL, HARMFUL = Verdict.HELPFUL, Verdict.NEUTRAL, Verdict.HARMFUL
HEAD = 500_000
WEIGHT = 900

IDLE = SoloReading(base_loss=HEAD, loss=HEAD, base_skill=1800, skill=1800, lesson=0, own_gain=0)
GOOD = IDLE._replace(loss=400_000, skill=1850, lesson=1200, own_gain=110)
CONVERGED = IDLE._replace(loss=600_000, skill=1770, lesson=-900, own_gain=-80)
FEW_CLASSES = IDLE._replace(loss=4_000_000, skill=1650, lesson=900, own_gain=900)
NARROW_RANGE = IDLE._replace(loss=3_000_000, base_skill=850, skill=100, lesson=-850, own_gain=800)
MISLEADING = IDLE._replace(loss=1_900_000, skill=1500, lesson=-700, own_gain=-200)
OVERFITTED = IDLE._replace(loss=850_000, skill=1700, lesson=-1400, own_gain=-200)
FLIPPED = IDLE._replace(loss=4_000_000, skill=300, lesson=-1700, own_gain=-700)
ONE_CLASS = IDLE._replace(loss=18_000_000, skill=600, lesson=-100, own_gain=1000)
NOISE = IDLE._replace(loss=300_000_000, base_skill=0, skill=0)


class Script:
    """Answers solos from a table. In a blend, each seat adds its effect to the head's loss. `sizes` are by seat."""

    def __init__(self, *seats, sizes=None):
        self.seats, self.sizes = dict(enumerate(seats, 1)), sizes or {}
        self.asked = []

    def measure(self, probe):
        if isinstance(probe, Size):
            return probe.seat, self.sizes.get(probe.seat, 0)
        self.asked.append(probe)
        if isinstance(probe, Solo):
            return tuple(self.seats[probe.seat][0])
        return (self.blend([self.seats[seat][1] for seat, _ in probe.weights]),)

    def blend(self, effects):
        return HEAD + sum(effects)

    def rulings(self, earlier=None):
        rulings = screen(dict.fromkeys(self.seats, WEIGHT), self.measure, earlier or {})
        return [(rulings[seat].verdict, rulings[seat].weight) for seat in self.seats]


@pytest.mark.parametrize(
    ("solo", "effect", "verdict", "weight"),
    [
        (GOOD, -10_000, HELPFUL, WEIGHT),
        (FEW_CLASSES, -10_000, HELPFUL, WEIGHT),
        (IDLE, 0, NEUTRAL, WEIGHT),
        (CONVERGED, 1000, NEUTRAL, WEIGHT),
        (CONVERGED, 1001, NEUTRAL, WEIGHT // 9),
        (GOOD, 15_000, HELPFUL, WEIGHT),
        (GOOD, 15_001, NEUTRAL, WEIGHT // 3),
        (FEW_CLASSES, 2_000_000, NEUTRAL, WEIGHT // 3),
        (NARROW_RANGE, 2000, NEUTRAL, 0),
        (NARROW_RANGE, -20_000, HELPFUL, WEIGHT),
        (ONE_CLASS, 20_000, NEUTRAL, 0),
        (ONE_CLASS, -20_000, HELPFUL, WEIGHT),
        (OVERFITTED, 20_000, NEUTRAL, 0),
        (MISLEADING, -20_000, HARMFUL, 0),
        (FLIPPED, -20_000, HARMFUL, 0),
        (NOISE, -20_000, HARMFUL, 0),
    ],
)
def test_a_lone_update_is_ruled_by_what_it_learned_and_what_it_does_to_the_head(solo, effect, verdict, weight):
    assert Script((solo, effect)).rulings() == [(verdict, weight)]


@pytest.mark.parametrize(
    ("finding", "others", "field", "holds_at", "fails_at"),
    [
        ("has_learned", {}, "loss", 494_999, 495_000),
        ("is_specialist", {}, "own_gain", 301, 300),
        ("is_specialist", {"own_gain": 900}, "lesson", -999, -1000),
        ("is_suspect", {}, "loss", 10_000_001, 10_000_000),
        ("is_suspect", {}, "lesson", -1301, -1300),
        ("is_suspect", {"lesson": -900}, "skill", 1719, 1720),
        ("is_suspect", {"skill": 1500}, "lesson", -101, -100),
        ("keeps_its_skill", {}, "skill", 1621, 1620),
        ("keeps_its_skill", {}, "loss", 50_000_000, 50_000_001),
    ],
)
def test_each_threshold_lies_where_the_docs_say(finding, others, field, holds_at, fails_at):
    found = [getattr(Findings(IDLE._replace(**others, **{field: at})), finding) for at in (holds_at, fails_at)]
    assert found == [True, False]


@pytest.mark.parametrize(
    ("size", "loss", "skill", "ruling"),
    [
        (200, 1_500_001, 1800, (NEUTRAL, WEIGHT)),
        (900, 750_000, 1800, (NEUTRAL, WEIGHT)),
        (201, 750_001, 1800, (NEUTRAL, 0)),
        (201, 1_500_000, 1800, (NEUTRAL, 0)),
        (201, 1_500_001, 1800, (HARMFUL, 0)),
        (201, 750_001, 1620, (HARMFUL, 0)),
    ],
)
def test_size_costs_weight_with_a_clear_rise_in_loss_and_credit_only_if_the_model_is_wrecked(size, loss, skill, ruling):
    assert Script((IDLE._replace(loss=loss, skill=skill), 0), sizes={1: size}).rulings(earlier={2: 0}) == [ruling]


def test_sites_that_each_hold_one_class_are_kept_although_each_alone_does_harm():
    script = Script(*[(ONE_CLASS, 0)] * 3)
    script.blend = lambda effects: {0: HEAD, 1: 9 * HEAD, 2: 3 * HEAD, 3: HEAD - 1}[len(effects)]
    assert script.rulings() == [(HELPFUL, WEIGHT)] * 3


@pytest.mark.parametrize("count", [2, 2 * MOST_HEARINGS])
def test_poisoners_who_pose_as_such_sites_cannot_hide_behind_each_other(count):
    script = Script((GOOD, -10_000), *[(ONE_CLASS, 50_000)] * count)
    script.blend = lambda effects: HEAD + max(effects, default=0)
    assert script.rulings() == [(HELPFUL, WEIGHT)] + [(NEUTRAL, 0)] * count


def test_a_majority_of_attackers_cannot_outvote_one_honest_update():
    script = Script((FLIPPED, 0), (NOISE, 0), (GOOD, -10_000), (MISLEADING, 5000), (FLIPPED, 0))
    assert script.rulings() == [(HARMFUL, 0)] * 2 + [(HELPFUL, WEIGHT)] + [(HARMFUL, 0)] * 2


def test_an_update_that_pulls_against_the_others_is_left_alone_while_the_blend_gains():
    assert Script((FEW_CLASSES, 30_000), (FEW_CLASSES, -40_000)).rulings() == [(HELPFUL, WEIGHT)] * 2


def test_weeding_starts_with_the_worst_and_stops_once_the_blend_gains():
    script = Script((GOOD, -10_000), (CONVERGED, 5000), (FEW_CLASSES, 30_000))
    assert script.rulings() == [(HELPFUL, WEIGHT), (NEUTRAL, WEIGHT), (NEUTRAL, WEIGHT // 3)]
    assert script.asked[-1] == Blend(((1, WEIGHT), (2, WEIGHT)))


def test_damping_never_takes_a_weight_to_zero():
    assert screen({1: 1}, Script((GOOD, 20_000)).measure, {})[1].weight == 1


@pytest.mark.parametrize("count", [1, 5, 200])
def test_honest_updates_take_two_probes_more_than_there_are_updates(count):
    script = Script(*[(GOOD, -100)] * count)
    assert script.rulings() == [(HELPFUL, WEIGHT)] * count
    assert len(script.asked) == count + 2


def test_no_updates_take_no_probes():
    script = Script()
    assert (script.rulings(), script.asked) == ([], [])


def test_a_large_group_gets_a_bounded_number_of_hearings():
    script = Script(*[(CONVERGED, 2000), (MISLEADING, 2000)] * 100)
    verdicts = [verdict for verdict, _ in script.rulings()]
    assert verdicts == [NEUTRAL, HARMFUL] * 100
    assert len(script.asked) == 200 + 2 + MOST_HEARINGS


losses, skills = st.integers(0, 10**9), st.integers(-3000, 3000)
solos = st.sampled_from([GOOD, CONVERGED, FEW_CLASSES, NARROW_RANGE, MISLEADING]) | st.builds(
    SoloReading, losses, losses, skills, skills, skills, st.integers(-1000, 1000)
)


@given(st.lists(st.tuples(solos, st.integers(-40_000, 10**6), st.integers(1, 10**12)), max_size=12), st.randoms())
def test_any_readings_give_sound_rulings_in_any_order_of_arrival(seats, random):
    first, second = (Script(*(seat[:2] for seat in seats)) for _ in range(2))
    weights = {number: seat[2] for number, seat in enumerate(seats, 1)}
    rulings = screen(weights, first.measure, {})
    assert screen(dict(random.sample(list(weights.items()), len(weights))), second.measure, {}) == rulings
    assert first.asked == second.asked
    assert rulings.keys() == weights.keys()
    for seat, ruling in rulings.items():
        allowed = {HELPFUL: [weights[seat]], HARMFUL: [0], NEUTRAL: range(weights[seat] + 1)}
        assert ruling.weight in allowed[ruling.verdict]
        assert bool(ruling.reason) == (ruling.verdict != HELPFUL)
