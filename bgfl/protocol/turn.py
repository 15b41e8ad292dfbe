"""What the chain fixed when a group's turn opened. Its leader, the voters and the auditor all judge from this."""

from dataclasses import dataclass
from typing import NamedTuple

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.messages import Scope, SignedHeader, UpdateHeader

MAX_LAG = 255


class TurnMember(NamedTuple):
    account: str
    rows: int
    credit: int
    away: bool
    judged_turn: int
    """The turn of its last update that an accepted record judged."""
    appeal: str | None
    organisation: int = 0


@dataclass(frozen=True, slots=True)
class Turn:
    group: int
    number: int
    leader: int
    base: int
    opened: int
    members: dict[int, TurnMember]
    others_weight: int
    previous_record: str | None
    recent_records: tuple[str, ...]
    """The task's latest accepted records, in which a copied update is looked for."""

    def check_header(self, scope: Scope, signed: SignedHeader, step: int) -> None:
        if objection := self._objection(signed.message, step):
            raise ProtocolError(f"the update of seat {signed.message.seat} {objection}")
        signed.check(scope, self.members[signed.message.seat].account)

    def takes(self, header: UpdateHeader, step: int) -> bool:
        return self._objection(header, step) is None

    def _objection(self, header: UpdateHeader, step: int) -> str | None:
        """An update may be late, but must be a member's and newer than any of its updates that were judged before."""
        place = header.place
        if header.seat not in self.members or place.group != self.group:
            return f"is not from a member of group {self.group}"
        if place.turn <= max(self.members[header.seat].judged_turn, self.number - MAX_LAG - 1):
            return f"is replayed from turn {place.turn}"
        return "is for a step that has not begun" if place.order > (self.number, step) else None
