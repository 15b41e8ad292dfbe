"""What members and leaders say to each other. Each message is signed for one chain, contract and task."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import from_json, to_json

from bgfl.protocol.base import FORMAT, Format, Record
from bgfl.protocol.envelope import Codec
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.formulas import MAX_MARK
from bgfl.protocol.signatures import Signer, signer_of

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Cid = Annotated[str, Field(pattern="^bafybei[a-z2-7]{52}$")]
Count = Annotated[int, Field(ge=0, lt=2**32)]
Action = Literal["ping", "order", "work", "update", "talk"]


class Scope(Record):
    format: Format = FORMAT
    chain: int
    contract: str
    task: int


class Message(Record):
    SIGNED_AS: ClassVar[str]
    """Part of every signature that was ever stored, so it never changes."""
    scope: Scope
    seat: Count


class StepId(Record):
    """A step, and the version from which its turn began."""

    group: Count
    turn: Count
    step: Count
    base: Count

    @property
    def order(self) -> tuple[int, int]:
        return self.turn, self.step


class WorkOrder(Message):
    """A leader's call to train from the weights with this digest."""

    SIGNED_AS = "Work"
    place: StepId
    digest: Digest


class UpdateHeader(Message):
    """A member's claim to the encoded update with this digest."""

    SIGNED_AS = "Stamp"
    place: StepId
    codec: Codec
    digest: Digest
    error: int | None = Field(default=None, ge=0, le=MAX_MARK)
    """Its validation error in 250ths, where the task asks for that."""


class Ticket(Message):
    """Admits one request. The leader chooses `nonce` when it starts, and `counter` only grows, so none replays."""

    SIGNED_AS = "Ticket"
    action: Action
    nonce: str
    counter: int
    size: int = Field(ge=0)


class Signed[M: Message](Record):
    """It travels as the text that was signed, so a signature holds whatever becomes of the message's class."""

    text: str
    signature: str = Field(max_length=130)
    message: M = Field(exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _read_text(cls, fields: Any) -> Any:
        match fields:
            case {"text": str(text) | bytes(text)}:
                return fields | {"message": from_json(text)}
            case {"message": dict(stored)}:  # format 1 stored the text as an object
                return fields | {"text": to_json(stored).decode()}
        return fields

    @classmethod
    def by(cls, signer: Signer, message: M) -> Self:
        text = message.model_dump_json()
        return cls(text=text, signature=signer.sign(message.SIGNED_AS, text.encode()), message=message)

    def check(self, scope: Scope, account: str) -> None:
        kind = self.message.SIGNED_AS
        if self.message.scope != scope:
            raise ProtocolError(f"the {kind.lower()} of seat {self.message.seat} is for another task")
        if signer_of(kind, self.text.encode(), self.signature) != account:
            raise ProtocolError(f"the {kind.lower()} of seat {self.message.seat} is not signed by {account}")


SignedOrder = Signed[WorkOrder]
SignedHeader = Signed[UpdateHeader]
SignedTicket = Signed[Ticket]
