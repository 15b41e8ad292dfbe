"""What an aggregator is given for one step, and what it must do with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from bgfl.protocol.ledger import Step, Update
from bgfl.protocol.tensors import Tensors


@dataclass(frozen=True)
class StepInput:
    """Members trained from `base`. `model` is version `head`, with the turn's earlier steps mixed in."""

    number: int
    updates: Sequence[Update]
    base: Tensors
    head: int
    model: Tensors
    recorded: Step | None


class Aggregator(Protocol):
    def aggregate(self, given: StepInput, doubts: list[str]) -> tuple[Step, Tensors | None]:
        """The step's record, and the change of those that it keeps. Both are the same, bit for bit, on any machine."""
