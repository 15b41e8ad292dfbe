"""What a leader and its members say to add up masked updates, and what the ledger keeps of it.

Offers and prompts are hashed as JSON without their defaults, so a field may be added but never changed.
"""

import hashlib
from typing import Annotated, Literal

from pydantic import Field

from bgfl.protocol.base import Record
from bgfl.protocol.messages import Cid, Count, Digest, Message, Signed, StepId
from bgfl.protocol.screening.measures import MOST_SIZE

Key = Digest
"""32 bytes."""
Size = Annotated[int, Field(ge=-MOST_SIZE, le=MOST_SIZE)]
Phase = Literal["mask", "read", "agree", "open", "account", "prove"]
type Cell = tuple[int, ...]
"""The seats whose updates are added up in one sum."""


class _Hashed(Record):
    def to_bytes(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()


class Offer(_Hashed):
    """A member has trained. It gives the sizes of its update's parameters and buffers, and a key for each other."""

    place: StepId
    sizes: tuple[Size, Size]
    keys: dict[Count, Key]


class Answer(Message):
    """To the prompt with this digest."""

    SIGNED_AS = "Answer"
    prompt: Digest
    digest: Digest | None = None
    """mask: of its masked update."""
    readouts: tuple[int, ...] = ()
    """read: of its update."""
    secrets: dict[Count, Key] = Field(default_factory=dict)
    """open: the seeds of its own pad and of those that it shares outside its cell. prove: its keys for some pairs."""
    pads: dict[Count, int] = Field(default_factory=dict)
    """account: one read-out of each pad that it shares inside its cell."""


SignedAnswer = Signed[Answer]


class Prompt(_Hashed):
    """Each names the one before, so members who sign the same prompt were told the same all along."""

    phase: Phase
    group: Count
    turn: Count
    previous: Digest | None = None
    offers: dict[Count, Offer] = Field(default_factory=dict)
    """mask: the roster."""
    digests: dict[Count, Digest] = Field(default_factory=dict)
    """read: of the masked updates."""
    cells: tuple[Cell, ...] = ()
    """agree: the sums that will be opened."""
    mismatches: dict[Count, Count] = Field(default_factory=dict)
    """account: for each seat, the read-out that its cell's sum does not match."""
    shown: tuple[SignedAnswer, ...] = ()
    """open: the agreements. prove: the accounts."""


class Reply(Record):
    answer: SignedAnswer
    upload: Cid | None = None


class Standing(Record):
    strikes: Count = 0
    turns_out: Count = 0
    has_lied: bool = False


class Exchange(Record):
    replies: tuple[tuple[Reply, ...], ...]
    """To each prompt in turn. The prompts follow from them."""
    standing: dict[Count, Standing]
    """Of every member, after this step."""
