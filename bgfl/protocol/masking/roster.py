"""Who masks with whom in one step, at what weight and on what scale. Each member works it out for itself."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.masking.messages import Offer
from bgfl.protocol.masking.pads import LEAST_ORGANISATIONS
from bgfl.protocol.masking.ring import BITS, Pair
from bgfl.protocol.screening.measures import DOUBLING
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.turn import Turn
from bgfl.protocol.weighting import update_weight

_SPARE_BITS = 8
"""No term's norm fills them. They hold the sign, and a sum of 64 terms or a read-out of 8,192 values."""
_TERMS_SPARED_FOR = 64


def can_hide(turn: Turn, seats: Iterable[int]) -> bool:
    return len({turn.members[seat].organisation for seat in seats}) >= LEAST_ORGANISATIONS


class Roster:
    def __init__(self, settings: TaskSettings, turn: Turn, offers: Mapping[int, Offer]) -> None:
        for seat, offer in offers.items():
            if seat not in turn.members or offer.place.base > turn.base or offers.keys() - offer.keys.keys() - {seat}:
                raise ProtocolError(f"the offer of seat {seat} does not belong in this step")
        if not can_hide(turn, offers):
            raise ProtocolError(f"the roster has fewer than {LEAST_ORGANISATIONS} organisations")
        self.turn, self.offers = turn, offers
        self.weights = {seat: update_weight(settings, turn, seat, offer.place) for seat, offer in offers.items()}

    @cached_property
    def exponents(self) -> Pair:
        spare = _SPARE_BITS + (len(self.offers) // _TERMS_SPARED_FOR).bit_length()
        parameters, buffers = (bits - spare - self._largest(part) for part, bits in enumerate(BITS))
        return parameters, buffers

    def _largest(self, part: int) -> int:
        """In bits, of weight × norm."""
        return max(
            self.weights[seat].bit_length() - -offer.sizes[part] // DOUBLING for seat, offer in self.offers.items()
        )
