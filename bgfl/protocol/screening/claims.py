"""IMDUS: every update states its error, and is measured against that claim.

An error is in 250ths: that of the version that the update's turn began from, with the update added.
"""

from collections.abc import Mapping, Sequence

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.formulas import MAX_MARK
from bgfl.protocol.ledger import Update
from bgfl.protocol.merging import Load
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.verdicts import Ruling, Verdict

MARK_TOLERANCE = 2
"""How far two machines may differ on an accuracy."""
CLAIM_TOLERANCE = 2 * MARK_TOLERANCE + 1
"""Wide enough that a leader cannot make a true claim false by leaning on the first."""


def refusing_false_claims(load: Load, updates: Sequence[Update], marks: Mapping[int, int]) -> Load:
    """`load`, for which a false or missing claim is a fault of form. `marks` are the checked accuracies."""
    claims = {update.seat: update.header.message.error for update in updates}

    def checked(seat: int) -> Tensors:
        change, claimed, error = load(seat), claims[seat], MAX_MARK - marks[seat]
        if claimed is None:
            raise ProtocolError("claims no error")
        if abs(claimed - error) > CLAIM_TOLERANCE:
            raise ProtocolError(f"claims an error of {claimed / MAX_MARK:.0%}, but has {error / MAX_MARK:.0%}")
        return change

    return checked


def counting_errors(rulings: Mapping[int, Ruling], marks: Mapping[int, int]) -> dict[int, Ruling]:
    """Eq. 16 and 18. Error takes half of a weight at most, since an honest site with few classes errs on the rest."""
    best = max((marks[seat] for seat, ruling in rulings.items() if ruling.weight), default=0)
    counted = {}
    for seat, ruling in rulings.items():
        weight = -(-ruling.weight * (MAX_MARK + marks[seat]) // (2 * MAX_MARK))
        if ruling.verdict == Verdict.HELPFUL and 2 * marks[seat] < best:
            counted[seat] = Ruling(verdict=Verdict.NEUTRAL, reason="is not half as accurate as the best", weight=weight)
        else:
            counted[seat] = Ruling(verdict=ruling.verdict, reason=ruling.reason, weight=weight)
    return counted
