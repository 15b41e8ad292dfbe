"""A group's ledger: one record on IPFS for each submission, linked to the one before and anchored on chain."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import Field

from bgfl.protocol.base import FORMAT, Format, Record
from bgfl.protocol.formulas import MAX_MARK
from bgfl.protocol.masking.messages import Exchange, Offer
from bgfl.protocol.messages import Cid, Count, Scope, SignedHeader
from bgfl.protocol.screening.readings import Reading
from bgfl.protocol.turn import Turn
from bgfl.protocol.verdicts import Ruling, Verdict

_JUDGEMENT = struct.Struct(">HBBB")
ABSENT = 0
_WORDS = {ABSENT: "absent"} | {verdict.value: verdict.name.lower() for verdict in Verdict}


class Update(Record):
    header: SignedHeader = Field(alias="stamp")
    cid: Cid | None = None
    offer: Offer | None = None
    """Under masks, in place of a file."""

    @property
    def seat(self) -> int:
        return self.header.message.seat


class Entry(Record):
    update: Update
    ruling: Ruling
    mark: int = Field(ge=0, le=MAX_MARK)


class Step(Record):
    head: Count
    """The version on top of which the updates were judged."""
    entries: tuple[Entry, ...]
    readings: tuple[Reading, ...]
    exchange: Exchange | None = None

    @property
    def weights(self) -> dict[int, int]:
        return {entry.update.seat: entry.ruling.weight for entry in self.entries if entry.ruling.weight}


class LedgerRecord(Record):
    format: Format = FORMAT
    scope: Scope
    group: Count
    turn: Count
    previous: Cid | None
    steps: tuple[Step, ...]
    void_appeals: tuple[Count, ...] = ()
    """Seats whose appeal named nothing that the leader could fetch and judge."""
    whole_readings: tuple[Reading, ...] = ()
    """Under light verification, the screening of the group's result as if it were one update."""

    @property
    def entries(self) -> list[Entry]:
        return [entry for step in self.steps for entry in step.entries]

    @property
    def update_files(self) -> list[str]:
        exchanges = (step.exchange for step in self.steps if step.exchange)
        uploads = (reply.upload for exchange in exchanges for replies in exchange.replies for reply in replies)
        return list(filter(None, (*(entry.update.cid for entry in self.entries), *uploads)))

    def judgements(self, turn: Turn) -> list[Judgement]:
        """Each member's gravest verdict, with the mark and lag of its last update."""
        judged = {seat: Judgement(seat, ABSENT, 0, 0) for seat in sorted(turn.members)}
        for entry in self.entries:
            seat, lag = entry.update.seat, turn.number - entry.update.header.message.place.turn
            judged[seat] = Judgement(seat, max(judged[seat].verdict, entry.ruling.verdict), entry.mark, lag)
        return list(judged.values())


class Judgement(NamedTuple):
    """What the chain learns of one member from one submission."""

    seat: int
    verdict: int
    mark: int
    lag: int

    @property
    def word(self) -> str:
        return _WORDS[self.verdict]


def pack_judgements(judgements: Iterable[Judgement]) -> bytes:
    return b"".join(_JUDGEMENT.pack(*judgement) for judgement in judgements)


def unpack_judgements(data: bytes) -> list[Judgement]:
    return [Judgement(*fields) for fields in _JUDGEMENT.iter_unpack(data)]
