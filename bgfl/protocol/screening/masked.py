"""The screening of masked updates. Read-outs only raise doubts, and the real loss of a sum settles them.

Suspects are put in a cell of their own where the group is large enough, and each cell's sum is screened as if it were
one update. Where a sum fails, its suspects sit out some turns, so that the next sums show who was at fault.
"""

from collections.abc import Collection, Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

from bgfl.protocol.masking.messages import Cell, Offer, Standing
from bgfl.protocol.masking.pads import LEAST_ORGANISATIONS
from bgfl.protocol.masking.roster import can_hide
from bgfl.protocol.screening.measures import ALIGNED, DOUBLING, MOST_SIZE, OUTSIZED
from bgfl.protocol.turn import Turn
from bgfl.protocol.verdicts import Ruling, Verdict

LIED = Ruling(verdict=Verdict.HARMFUL, reason="has given a false read-out or a wrong mask", weight=0)
UNDERSTATED = Ruling(verdict=Verdict.HARMFUL, reason="is far larger than its node said", weight=0)
SILENT = Ruling(verdict=Verdict.NEUTRAL, reason="its node did not answer in time", weight=0)
BROKE_OFF = Ruling(verdict=Verdict.NEUTRAL, reason="its node broke off while its sum was being opened", weight=0)
LOST = Ruling(verdict=Verdict.NEUTRAL, reason="its sum was spoilt by another member", weight=0)
TOO_FEW = Ruling(
    verdict=Verdict.NEUTRAL, reason=f"fewer than {LEAST_ORGANISATIONS} organisations could be summed", weight=0
)
_WILD = (10 * DOUBLING, 24 * DOUBLING)
"""Of parameters and of buffers. All terms share one scale, so anything larger would cost the others their digits."""
_FAILED_SHARE = 4
_WIDE_GAP = 3
"""A gap is wide if it takes a third of the scores' whole range."""
_LONGEST_OUT = 256


class Look(NamedTuple):
    """What the read-outs show of one update. `excess` is its size beyond the usual."""

    excess: int
    travel: int

    @property
    def score(self) -> int:
        """The larger an update is, the better it must follow the model's course."""
        return self.travel - max(0, self.excess - DOUBLING // 2) * ALIGNED // (10 * DOUBLING)

    @property
    def is_suspect(self) -> bool:
        return self.score < 0 or self.excess > OUTSIZED


def has_substance(offer: Offer) -> bool:
    return offer.sizes[0] > -MOST_SIZE and max(offer.sizes) < MOST_SIZE


def left_off_roster(
    turn: Turn, offers: Mapping[int, Offer], latest: Collection[Offer], standing: Mapping[int, Standing]
) -> dict[int, Ruling]:
    """`latest` has each seat's latest offer of substance in the task. One that sits out is recalled if it is needed."""
    rulings = {}
    for seat, offer in offers.items():
        if standing[seat].has_lied:
            rulings[seat] = LIED
        elif max(offer.sizes) == MOST_SIZE:
            rulings[seat] = Ruling(verdict=Verdict.HARMFUL, reason="has non-finite values", weight=0)
        elif not has_substance(offer):
            rulings[seat] = _without_weight("changes nothing")
        elif turn.members.keys() - offer.keys.keys() - {seat}:
            rulings[seat] = _without_weight("was offered before its group changed")
        elif any(offer.sizes[at] > median_low(each.sizes[at] for each in latest) + _WILD[at] for at in (0, 1)):
            rulings[seat] = _without_weight("is over a thousand times the usual size")
    seats = offers.keys() - rulings.keys()
    out = sorted((seat for seat in seats if standing[seat].turns_out), key=lambda seat: (standing[seat].strikes, seat))
    while out and not can_hide(turn, seats - set(out)):
        out.pop(0)
    return rulings | dict.fromkeys(out, _without_weight("sits out, after a sum that failed"))


def cells_for(turn: Turn, looks: Mapping[int, Look]) -> tuple[Cell, ...]:
    """The doubtful cell is filled up with the next worst, or the sound one with the best suspects."""
    ranked = sorted(looks, key=lambda seat: (not looks[seat].is_suspect, looks[seat].score, seat))
    suspects = sum(look.is_suspect for look in looks.values())
    doubted = suspects + _lower_camp([looks[seat].score for seat in ranked[suspects:]])
    cuts = [
        cut for cut in range(len(ranked)) if doubted and can_hide(turn, ranked[:cut]) and can_hide(turn, ranked[cut:])
    ]
    cut = min(cuts, key=lambda cut: abs(cut - doubted), default=0)
    return tuple(tuple(sorted(cell)) for cell in (ranked[:cut], ranked[cut:]) if can_hide(turn, cell))


def _lower_camp(scores: Sequence[int]) -> int:
    """How many of these rising scores lie below a wide gap in their lower half.

    Poison that the model has taken in follows its course too, only less well. A sum of its own shows it up.
    """
    gap, below = max(((scores[at] - scores[at - 1], at) for at in range(1, len(scores) // 2 + 1)), default=(0, 0))
    return below if gap and _WIDE_GAP * gap >= scores[-1] - scores[0] else 0


def shared_out(
    ruling: Ruling, weights: Mapping[int, int], looks: Mapping[int, Look]
) -> tuple[dict[int, Ruling], set[int]]:
    """The rulings on a cell's members from that on its sum, and who gets a strike. Only suspects can lose credit."""
    whole, rulings = sum(weights.values()), {}
    suspects = {seat for seat in weights if looks[seat].is_suspect}
    blamed = {seat for seat in suspects if looks[seat].excess > OUTSIZED} or suspects
    for seat, weight in weights.items():
        earned = Verdict.HARMFUL if seat in blamed else Verdict.NEUTRAL if seat in suspects else Verdict.HELPFUL
        verdict = earned if ruling.verdict == earned else Verdict.NEUTRAL
        reason = f"its sum {ruling.reason}" if ruling.reason else "has doubtful read-outs" if seat in suspects else ""
        rulings[seat] = Ruling(verdict=verdict, reason=reason, weight=-(-weight * ruling.weight // whole))
    if _FAILED_SHARE * ruling.weight >= whole:
        return rulings, set()
    worst = min(weights, key=lambda seat: (looks[seat].score, seat))
    return rulings, blamed or {worst}


def next_standing(before: Standing, ruling: Ruling | None, *, is_struck: bool) -> Standing:
    if before.has_lied or ruling == LIED:
        return Standing(has_lied=True)
    if ruling in (BROKE_OFF, UNDERSTATED):
        turns = 4**before.strikes
    elif ruling and is_struck:
        turns = 3 ** (before.strikes + 1) if ruling.verdict == Verdict.HARMFUL else 2**before.strikes
    else:
        strikes = before.strikes - bool(ruling and ruling.weight)
        return Standing(strikes=max(0, strikes), turns_out=max(0, before.turns_out - 1))
    return Standing(strikes=min(before.strikes + 1, _LONGEST_OUT.bit_length()), turns_out=min(turns, _LONGEST_OUT))


def _without_weight(reason: str) -> Ruling:
    return Ruling(verdict=Verdict.NEUTRAL, reason=reason, weight=0)
