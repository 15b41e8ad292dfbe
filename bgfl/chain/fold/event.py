"""One event of the contracts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bgfl.chain.state import Model, Task
from bgfl.protocol.base import FORMAT, Format
from bgfl.protocol.cid import cid_from_hash


@dataclass(slots=True)
class Event:
    """`task` is None for the consortium's own events. Index it for the Solidity event's fields."""

    name: str
    task: int | None
    fields: dict[str, Any]
    block: int
    transaction: str
    format: Format = FORMAT

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


type Handlers = dict[str, Callable[[Task, Event], None]]


def model_of(fields: dict[str, bytes]) -> Model:
    return Model(cid_from_hash(fields["cid"]), fields["digest"].hex())
