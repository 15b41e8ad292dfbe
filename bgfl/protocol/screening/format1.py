"""The screening rule of format 1, by which its tasks are still audited. Nothing here may change."""

from collections.abc import Mapping
from fractions import Fraction

from bgfl.protocol.merging import ONE
from bgfl.protocol.screening.readings import CHANCE, Blend, Measure, Solo, SoloReading
from bgfl.protocol.verdicts import Ruling, Verdict

RULE = "validation-1"
MOST_HEARINGS = 8
"""How many updates are tested against the blend, among the sound ones and again among the suspects."""
DAMPING = 9
MILD_DAMPING = 3
"""For skewed sites. Damping one group raises every other's mixing weight, so more would make small groups swing."""

_MARGIN = Fraction(1002, 1000)
_CLEAR_FALL = Fraction(99, 100)
_TOLERATED_RISE = Fraction(103, 100)
_CLEAR_RISE = Fraction(11, 10)
_HARMFUL_RISE = Fraction(3, 2)
_EXPLAINED_SKILL, _UNEXPLAINED_SKILL = Fraction(1, 2), Fraction(9, 10)
_UNFIT_RISE = 3
_WILD_RISE = 10
_RUINOUS_RISE = 50
_CLEAR_SKILL_GAIN = 20
_CLEAR_SKILL_DROP = 80
_RUINOUS_SKILL_DROP = 600
_MISLEADING_LESSON = -1300
_CLEAR_OWN_GAIN = 200
_SPECIALIST_OWN_GAIN = 300
_PERFECT_OWN_GAIN = 990
_UNFIT_OWN_GAIN = -750


class _Findings(SoloReading):
    @property
    def is_promising(self) -> bool:
        improves = self.loss < _CLEAR_FALL * self.base_loss and self.lesson > -CHANCE // 2
        sharpens = self._skill_drop < -_CLEAR_SKILL_GAIN and self.loss < 2 * self.base_loss
        teaches = self.lesson - self._skill_drop > CHANCE // 2 and self.own_gain > _CLEAR_OWN_GAIN
        return improves or sharpens or teaches

    @property
    def is_specialist(self) -> bool:
        """A site with few classes or a narrow range forgets the rest, but fits its own rows far better."""
        least = _PERFECT_OWN_GAIN if self._exceeds(_WILD_RISE) else _SPECIALIST_OWN_GAIN
        return self.own_gain > least and self.lesson > -CHANCE

    @property
    def is_suspect(self) -> bool:
        damages = self._skill_drop > _CLEAR_SKILL_DROP and self.lesson - 3 * self._skill_drop < -CHANCE
        misleads = (damages or self.lesson < _MISLEADING_LESSON) and self._raises_loss
        return misleads or (self._exceeds(_WILD_RISE) and not self.is_promising)

    @property
    def keeps_its_skill(self) -> bool:
        """Overfitting or few classes can multiply an honest site's loss, but its outputs still follow the targets."""
        is_explained = self.lesson > -CHANCE and (self.own_gain > _SPECIALIST_OWN_GAIN or not self._exceeds(1))
        return self.skill > (_EXPLAINED_SKILL if is_explained else _UNEXPLAINED_SKILL) * abs(self.base_skill)

    @property
    def is_erratic(self) -> bool:
        """Noise can pass for a lesson or lower a blend's loss by chance, and would then stay in the model."""
        return self._exceeds(_WILD_RISE) and not (self.keeps_its_skill and self.base_skill > CHANCE // 2)

    @property
    def is_ruinous(self) -> bool:
        unlearns = self._skill_drop > max(_RUINOUS_SKILL_DROP, self.skill) and self._raises_loss
        fits_nothing = self._exceeds(_UNFIT_RISE) and self.own_gain < _UNFIT_OWN_GAIN
        return self._exceeds(_RUINOUS_RISE) or fits_nothing or (unlearns and not self.is_specialist)

    @property
    def _skill_drop(self) -> int:
        return self.base_skill - self.skill

    @property
    def _raises_loss(self) -> bool:
        return self.loss > _CLEAR_RISE * self.base_loss

    def _exceeds(self, factor: int) -> bool:
        """A model that knows nothing has a loss near 1, so a lower base would make honest forgetting look wild."""
        return self.loss > factor * max(self.base_loss, ONE)


def screen(weights: Mapping[int, int], measure: Measure) -> dict[int, Ruling]:
    """`weights` is what each seat's update gets if it is kept in full.

    Takes n + 2 probes where nothing is wrong, and never more than 2 × MOST_HEARINGS beyond that.
    """
    solos = {seat: _Findings(*measure(Solo(seat))) for seat in sorted(weights)}
    rulings = {seat: _harmful("ruins the model that it started from") for seat in solos if solos[seat].is_ruinous}
    weights = {seat: _damped(weights[seat], DAMPING if solos[seat].is_erratic else 1) for seat in solos}
    worst_first = sorted(
        solos.keys() - rulings.keys(),
        key=lambda seat: (weights[seat] * (solos[seat].base_loss - solos[seat].loss), seat),
    )
    if not worst_first:
        return rulings
    hearing = _Hearing(solos, measure)
    rulings |= hearing.weed({seat: weights[seat] for seat in worst_first if not solos[seat].is_suspect})
    return rulings | hearing.admit({seat: weights[seat] for seat in reversed(worst_first) if solos[seat].is_suspect})


class _Hearing:
    """Holds the updates that are kept in full so far, and the loss that they give together."""

    def __init__(self, solos: Mapping[int, _Findings], measure: Measure) -> None:
        self._solos, self._measure = solos, measure
        self._kept: dict[int, int] = {}
        self._head_loss = self._loss = measure(Blend(()))[0]

    def weed(self, sound: dict[int, int]) -> dict[int, Ruling]:
        """Starts from all the sound updates, and takes some out while the blend is worse than the head."""
        self._kept, self._loss = sound, self._loss_of(sound)
        rulings = {}
        for seat in list(sound)[:MOST_HEARINGS]:
            if self._loss <= self._head_loss:
                break
            if self._solos[seat].is_promising and self._loss <= _TOLERATED_RISE * self._head_loss:
                continue
            rest = {other: weight for other, weight in self._kept.items() if other != seat}
            without = self._loss_of(rest)
            if self._loss > _MARGIN * without:
                rulings[seat] = self._taken_out(seat, without)
                self._kept, self._loss = rest, without
        return rulings | {seat: self._kept_in_full(seat) for seat in self._kept}

    def admit(self, suspects: dict[int, int]) -> dict[int, Ruling]:
        """An unusual but honest site can look like a poisoner. What tells them apart is that the blend needs it."""
        rulings = {seat: self._left_out(seat) for seat in suspects}
        for seat, weight in list(suspects.items())[:MOST_HEARINGS]:
            joined = self._kept | {seat: weight}
            loss = self._loss_of(joined)
            if _MARGIN * loss < self._loss:
                rulings[seat] = _neutral("looks misleading alone, but lowers the validation loss", weight)
                self._kept, self._loss = joined, loss
        return rulings

    def _loss_of(self, weights: Mapping[int, int]) -> int:
        return self._measure(Blend(tuple(sorted(weights.items()))))[0] if weights else self._head_loss

    def _kept_in_full(self, seat: int) -> Ruling:
        if self._solos[seat].is_erratic:
            return _neutral("changes the model wildly, so it counts less", self._kept[seat])
        if self._solos[seat].is_promising:
            return Ruling(verdict=Verdict.HELPFUL, reason="", weight=self._kept[seat])
        return _neutral("shows no clear gain", self._kept[seat])

    def _taken_out(self, seat: int, without: int) -> Ruling:
        """Honest updates often pull against the validation rows. Dropping them could stall the task for good."""
        solo = self._solos[seat]
        learned = solo.is_promising or solo.is_specialist
        if self._loss > _HARMFUL_RISE * max(without, self._head_loss) and not learned:
            reason = "raises the validation loss by more than half"
            return _neutral(reason, 0) if solo.keeps_its_skill else _harmful(reason)
        damping = MILD_DAMPING if learned else DAMPING
        return _neutral("raises the validation loss, so it counts less", _damped(self._kept[seat], damping))

    def _left_out(self, seat: int) -> Ruling:
        if self._solos[seat].is_specialist:
            return _neutral("fits its own rows but not the others", 0)
        if self._solos[seat].keeps_its_skill and not self._solos[seat].is_erratic:
            return _neutral("makes the model worse, but keeps most of its skill", 0)
        return _harmful("works against the validation rows")


def _damped(weight: int, damping: int) -> int:
    return -(-weight // damping)


def _harmful(reason: str) -> Ruling:
    return Ruling(verdict=Verdict.HARMFUL, reason=reason, weight=0)


def _neutral(reason: str, weight: int) -> Ruling:
    return Ruling(verdict=Verdict.NEUTRAL, reason=reason, weight=weight)
