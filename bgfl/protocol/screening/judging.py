"""The rulings on one step's updates: first their form, then the screening of those that are left."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.ledger import Update
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Manifest, Tensors
from bgfl.protocol.turn import Turn
from bgfl.protocol.verdicts import Ruling, Verdict
from bgfl.protocol.weighting import update_weight


def judge(
    settings: TaskSettings,
    manifest: Manifest,
    turn: Turn,
    updates: Sequence[Update],
    authors: Mapping[str, int],
    load: Callable[[int], Tensors],
    screen: Callable[[Mapping[int, int]], dict[int, Ruling]],
) -> dict[int, Ruling]:
    """`authors` gives the seat that first sent each recent digest. `load` refuses an update of the wrong form."""
    twins = Counter(update.header.message.digest for update in updates if update.seat != turn.leader)
    rulings, weights = {}, {}
    for update in updates:
        seat, header = update.seat, update.header.message
        try:
            change = load(seat)
        except ProtocolError as error:
            rulings[seat] = Ruling(verdict=Verdict.HARMFUL, reason=str(error), weight=0)
            continue
        # Only the leader sees this step's updates, so where it has a twin, the copy is its own.
        copied = authors.get(header.digest, seat) != seat or twins[header.digest] > (seat != turn.leader)
        if _is_empty(manifest, change):
            rulings[seat] = Ruling(verdict=Verdict.NEUTRAL, reason="changes nothing", weight=0)
        elif copied and settings.screens:
            rulings[seat] = Ruling(verdict=Verdict.NEUTRAL, reason="is a copy of another update", weight=0)
        else:
            weights[seat] = update_weight(settings, turn, seat, header.place)
    if settings.screens:
        screened = screen(weights)
        return rulings | (excused(screened) if settings.privacy.guarantee else screened)
    return rulings | {seat: Ruling(verdict=Verdict.HELPFUL, reason="", weight=weights[seat]) for seat in weights}


def excused(rulings: Mapping[int, Ruling]) -> dict[int, Ruling]:
    """Privacy noise can make an honest update look like any other, so what is dropped costs no credit."""
    dropped = Ruling(verdict=Verdict.NEUTRAL, reason="would do harm, perhaps through its privacy noise", weight=0)
    return {seat: dropped if ruling.verdict == Verdict.HARMFUL else ruling for seat, ruling in rulings.items()}


def _is_empty(manifest: Manifest, change: Tensors) -> bool:
    return not any(change[name].any() for name, spec in manifest.moving.items() if spec.role == "parameter")
