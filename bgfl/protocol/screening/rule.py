"""The default screening rule: a pure function of integer readings, so that its verdicts replay exactly.

Each update is first tried alone, which shows what its node learned. Those that pass are then tried together, at the
weight that they would really get. `docs/screening.md` gives the reasons.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from bgfl.protocol.merging import ONE
from bgfl.protocol.screening.measures import OUTSIZED, usual_size
from bgfl.protocol.screening.readings import CHANCE, Blend, Measure, Size, Solo, SoloReading
from bgfl.protocol.verdicts import Ruling, Verdict

RULE = "validation-2"
"""Whatever changes a reading or a ruling makes a new rule, with a new name. Old tasks are audited by their own."""
MOST_HEARINGS = 16
DAMPING = 9
MILD_DAMPING = 3
"""For skewed sites. Damping one group raises every other's mixing weight, so more would make small groups swing."""

_MARGIN = Fraction(1002, 1000)
_CLEAR_FALL = Fraction(99, 100)
_TOLERATED_RISE = Fraction(103, 100)
_CLEAR_RISE = Fraction(11, 10)
_OUTSIZED_RISE = Fraction(3, 2)
_UNFIT_RISE = 3
_WILD_RISE = 10
_RUINOUS_RISE = 50
_KEPT_SKILL = Fraction(9, 10)
_CLEAR_SKILL_DROP = 80
_MISLEADING_LESSON = -1300
_SPECIALIST_OWN_GAIN = 300
_UNFIT_OWN_GAIN = -750


@dataclass(frozen=True)
class Findings:
    """What one update shows alone. `excess` is its size beyond the usual."""

    solo: SoloReading
    excess: int = 0

    @property
    def has_learned(self) -> bool:
        return self.is_specialist or self.solo.loss < _CLEAR_FALL * self.solo.base_loss

    @property
    def is_specialist(self) -> bool:
        """A site with few classes or a narrow range forgets the rest, but fits its own rows better."""
        return self.solo.own_gain > _SPECIALIST_OWN_GAIN and self.solo.lesson > -CHANCE

    @property
    def is_outsized(self) -> bool:
        """Size alone is no evidence: a site may have many rows, and liars can make the usual size small."""
        return self.excess > OUTSIZED and self.solo.loss > _OUTSIZED_RISE * self.solo.base_loss

    @property
    def is_suspect(self) -> bool:
        solo, drop = self.solo, self.solo.base_skill - self.solo.skill
        damages = drop > _CLEAR_SKILL_DROP and solo.lesson - 3 * drop < -CHANCE
        misleads = damages or solo.lesson < _MISLEADING_LESSON
        # Where a model gives a loss and no outputs, there is no skill or lesson to go by.
        fits_nothing = self._exceeds(_UNFIT_RISE) and solo.own_gain < _UNFIT_OWN_GAIN
        return misleads or fits_nothing or self._exceeds(_WILD_RISE) or self.is_outsized

    @property
    def keeps_its_skill(self) -> bool:
        """Overfitting can multiply an honest site's loss, but its outputs still follow the targets.

        It may be outsized too: near the end, the steps of sites that train with SGD shrink, and Adam's do not.
        """
        is_wrecked = self.is_ruinous or (self.is_outsized and self._exceeds(_OUTSIZED_RISE))
        return self.solo.skill > _KEPT_SKILL * abs(self.solo.base_skill) and not is_wrecked

    @property
    def is_ruinous(self) -> bool:
        return self._exceeds(_RUINOUS_RISE)

    def _exceeds(self, factor: int | Fraction) -> bool:
        """A model that knows nothing has a loss near 1, so a lower base would make honest forgetting look wild."""
        return self.solo.loss > factor * max(self.solo.base_loss, ONE)


def screen(weights: Mapping[int, int], measure: Measure, earlier: Mapping[int, int]) -> dict[int, Ruling]:
    """`weights` is what each seat's update gets if it is kept in full, and `earlier` each seat's latest size."""
    sizes = {seat: measure(Size(seat))[1] for seat in sorted(weights)}
    latest = {**earlier, **sizes}.values()
    found = {seat: Findings(SoloReading(*measure(Solo(seat))), sizes[seat] - usual_size(latest)) for seat in sizes}
    rulings = {seat: _left_out(each) for seat, each in found.items() if each.is_suspect and not each.is_specialist}

    def promise(seat: int) -> tuple[bool, int, int]:
        return not found[seat].is_suspect, weights[seat] * (found[seat].solo.base_loss - found[seat].solo.loss), seat

    worst_first = {seat: weights[seat] for seat in sorted(found.keys() - rulings.keys(), key=promise)}
    return rulings | (_weeded(worst_first, found, measure) if worst_first else {})


def _weeded(kept: dict[int, int], found: Mapping[int, Findings], measure: Measure) -> dict[int, Ruling]:
    """Starts from all, since sites that each hold one class help only together, and takes out what the blend lacks."""

    def loss_of(weights: Mapping[int, int]) -> int:
        return measure(Blend(tuple(sorted(weights.items()))))[0]

    rulings, head, loss, hearings = {}, loss_of({}), loss_of(kept), 0
    for seat, weight in list(kept.items()):
        if not found[seat].is_suspect and loss <= head * (_TOLERATED_RISE if found[seat].has_learned else 1):
            continue
        rest = {other: each for other, each in kept.items() if other != seat}
        if (hearings := hearings + 1) > MOST_HEARINGS:
            break
        if loss > _MARGIN * (without := loss_of(rest) if rest else head):
            rulings[seat], kept, loss = _taken_out(found[seat], weight), rest, without
    sound = {seat: weight for seat, weight in kept.items() if not found[seat].is_suspect}
    if sound != kept and loss > _CLEAR_RISE * loss_of(sound):  # each may have hidden behind the others
        rulings |= {seat: _taken_out(found[seat], 0) for seat in kept.keys() - sound.keys()}
        kept = sound
    return rulings | {seat: _kept_in_full(found[seat], weight) for seat, weight in kept.items()}


def _left_out(found: Findings) -> Ruling:
    if found.keeps_its_skill:
        return _neutral("makes the model worse, but keeps most of its skill", 0)
    return Ruling(verdict=Verdict.HARMFUL, reason="works against the validation rows", weight=0)


def _taken_out(found: Findings, weight: int) -> Ruling:
    """Honest updates often pull against the validation rows. Dropping them could stall the task for good."""
    if found.is_suspect:
        return _neutral("fits its own rows but not the others", 0)
    damping = MILD_DAMPING if found.has_learned else DAMPING
    return _neutral("raises the validation loss, so it counts less", -(-weight // damping))


def _kept_in_full(found: Findings, weight: int) -> Ruling:
    if found.has_learned and not found.is_outsized:
        return Ruling(verdict=Verdict.HELPFUL, reason="", weight=weight)
    return _neutral("shows no clear gain", weight)


def _neutral(reason: str, weight: int) -> Ruling:
    return Ruling(verdict=Verdict.NEUTRAL, reason=reason, weight=weight)
