"""The default screening rule: a pure function of integer readings, so that its verdicts replay exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bgfl.protocol.verdicts import Ruling, Verdict

MARGIN_PER_MILLE = 5


@dataclass(frozen=True)
class Candidate:
    """A well-formed update. `weight` is what it gets if it is kept in full; `credit` is in millionths."""

    seat: int
    weight: int
    credit: int


@dataclass(frozen=True)
class Probe:
    """Asks for the validation loss of the head with these seats' updates mixed in at these weights."""

    weights: tuple[tuple[int, int], ...]


Reading = tuple[int, ...]
Measure = Callable[[Probe], Reading]


def screen(candidates: Sequence[Candidate], others_weight: int, measure: Measure) -> dict[int, Ruling]:
    """Drop the update whose removal helps most, while the gain exceeds a margin scaled by its share."""
    kept = {candidate.seat: candidate.weight for candidate in candidates}
    rulings = {}
    loss = measure(Probe(tuple(kept.items())))[0]
    while kept:
        without = {seat: measure(Probe(tuple(item for item in kept.items() if item[0] != seat)))[0] for seat in kept}
        total = sum(kept.values())
        excess = {
            seat: (loss - without[seat]) * 1000 * total - MARGIN_PER_MILLE * loss * weight * len(kept)
            for seat, weight in kept.items()
        }
        worst = max(excess, key=excess.__getitem__)
        if excess[worst] <= 0:
            break
        rulings[worst] = Ruling(verdict=Verdict.HARMFUL, reason="raises the validation loss", weight=0)
        loss = without[worst]
        del kept[worst]
    return rulings | {seat: Ruling(verdict=Verdict.HELPFUL, reason="", weight=weight) for seat, weight in kept.items()}
