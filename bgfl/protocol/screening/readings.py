"""What screening may ask to have measured on the validation rows. Each answer is a few integers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

CHANCE = 1000
"""The unit of skill and lesson: about the largest correlation that an unrelated change shows."""


@dataclass(frozen=True)
class Size:
    """Asks for the seat, and the size of its update."""

    seat: int


@dataclass(frozen=True)
class Solo:
    """Asks for the `SoloReading` of one seat's update, added in full to the model that its node started from."""

    seat: int


@dataclass(frozen=True)
class Blend:
    """Asks for the validation loss of the head with these seats' updates mixed in at these weights."""

    weights: tuple[tuple[int, int], ...]


Probe = Size | Solo | Blend
Reading = tuple[int, ...]
Measure = Callable[[Probe], Reading]


class SoloReading(NamedTuple):
    """A node's trained model beside its base. Losses are in millionths."""

    base_loss: int
    loss: int
    base_skill: int
    skill: int
    """How closely the outputs follow the targets."""
    lesson: int
    """How closely the change in the outputs follows the targets."""
    own_gain: int
    """From -1000 to 1000: how much the loss falls on rows like the node's own."""
