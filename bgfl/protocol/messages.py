"""What members and leaders say to each other. Each message is signed for one chain, contract and task."""

from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import Field

from bgfl.protocol.base import Record
from bgfl.protocol.envelope import Codec
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.identity import Identity, signer_of
from bgfl.protocol.mixing import MAX_MARK

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Cid = Annotated[str, Field(pattern="^bafybei[a-z2-7]{52}$")]
Count = Annotated[int, Field(ge=0, lt=2**32)]


class Scope(Record):
    format: Literal[1] = 1
    chain: int
    contract: str
    task: int


class Message(Record):
    scope: Scope
    seat: Count


class Place(Record):
    """A step, and the version from which its turn began."""

    group: Count
    turn: Count
    step: Count
    base: Count

    @property
    def order(self) -> tuple[int, int]:
        return self.turn, self.step


class Work(Message):
    """A leader's call to train from the weights with this digest."""

    place: Place
    digest: Digest


class Stamp(Message):
    """A member's claim to the encoded update with this digest."""

    place: Place
    codec: Codec
    digest: Digest
    error: int | None = Field(default=None, ge=0, le=MAX_MARK)
    """Its validation error in 250ths, where the task asks for that."""


class Ticket(Message):
    """Admits one request. The leader chooses `nonce` when it starts, and `counter` only grows, so none replays."""

    action: Literal["ping", "work", "update"]
    nonce: str
    counter: int
    size: int = Field(ge=0)


M = TypeVar("M", bound=Message)


class Signed(Record, Generic[M]):
    message: M
    signature: str = Field(max_length=130)

    @classmethod
    def by(cls, identity: Identity, message: M) -> Self:
        return cls(message=message, signature=identity.sign(type(message).__name__, message.to_bytes()))

    def check(self, scope: Scope, account: str) -> None:
        kind = type(self.message).__name__
        if self.message.scope != scope:
            raise ProtocolError(f"the {kind.lower()} of seat {self.message.seat} is for another task")
        if signer_of(kind, self.message.to_bytes(), self.signature) != account:
            raise ProtocolError(f"the {kind.lower()} of seat {self.message.seat} is not signed by {account}")


SignedWork = Signed[Work]
SignedStamp = Signed[Stamp]
SignedTicket = Signed[Ticket]
