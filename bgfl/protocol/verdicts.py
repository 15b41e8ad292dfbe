"""What a leader decides about each update."""

from enum import IntEnum

from pydantic import Field

from bgfl.protocol.base import Record


class Verdict(IntEnum):
    """Numbered as in the contract, and ordered so that the gravest of several steps' verdicts is the largest."""

    NEUTRAL = 1
    HELPFUL = 2
    HARMFUL = 3


class Ruling(Record):
    """The verdict moves the member's credit; the weight is the update's part in the group's average."""

    verdict: Verdict
    reason: str
    weight: int = Field(ge=0)
