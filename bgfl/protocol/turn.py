"""What the chain fixed when a group's turn opened. Its leader, the voters and the auditor all judge from this."""

from dataclasses import dataclass

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.messages import Scope, SignedStamp

MAX_LAG = 255


@dataclass(frozen=True, slots=True)
class TurnMember:
    account: str
    rows: int
    credit: int
    away: bool
    judged_turn: int
    """The turn of its last update that an accepted record judged."""
    appeal: str | None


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

    def check_stamp(self, scope: Scope, signed: SignedStamp, step: int) -> None:
        """An update may be late, but must be a member's own and newer than any of its updates judged before."""
        seat, place = signed.message.seat, signed.message.place
        if seat not in self.members or place.group != self.group:
            raise ProtocolError(f"the update of seat {seat} is not from a member of group {self.group}")
        signed.check(scope, self.members[seat].account)
        if place.turn <= max(self.members[seat].judged_turn, self.number - MAX_LAG - 1):
            raise ProtocolError(f"the update of seat {seat} is replayed from turn {place.turn}")
        if place.order > (self.number, step) or place.base > self.base:
            raise ProtocolError(f"the update of seat {seat} is for a step that has not begun")
