"""Circles: sites of three to five organisations, whose statistics are seen only as one masked sum.

Two sums over nearly the same sites would show the difference. So a site keeps its first circle for a dataset, and any
sums that anyone ever opens are sums of whole circles.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from bgfl.protocol.base import Record
from bgfl.protocol.masking.pads import LEAST_ORGANISATIONS
from bgfl.protocol.settings import Address
from bgfl.protocol.statistics import Statistics

ONLY_IN_A_SUM = "it gives statistics only within a masked sum"
"""What a site says on the chain beside its outline, so that its fellows can tell that it will take part."""
MOST_SUM_BYTES = 128 << 20

Circle = Annotated[tuple[Address, ...], Field(max_length=1000)]
"""In order."""


class Outline(Record):
    """A site's first answer: the names and kinds of its columns with no figure, and its circle if it has one."""

    blank: Statistics
    circle: Circle = ()


class Grid(Record):
    """A histogram's bins, from `first` × 2^exponent."""

    exponent: int = Field(ge=-400, le=400)
    first: int = Field(ge=-(2**61), le=2**61)


class Sum(Record):
    """With `grids`, one for each target and column, it is of their histograms, and otherwise of all else."""

    circle: Circle
    grids: tuple[Grid | None, ...] = ()


class SumRequest(Record):
    """Follows the survey `roll_call`, which had the same question. `blank` says which columns to add up."""

    roll_call: int
    blank: Statistics
    sums: tuple[Sum, ...]


def form_circles(organisations: Mapping[str, str]) -> list[Circle]:
    """Of the nodes that have none yet. They are small, so that a site that lies or is away spoils few others' sum."""
    nodes = defaultdict(list)
    for node, organisation in sorted(organisations.items()):
        nodes[organisation].append(node)
    held, count = list(nodes.values()), len(nodes) // LEAST_ORGANISATIONS
    return [tuple(sorted(node for each in held[first::count] for node in each)) for first in range(count)]


def could_be_formed(circle: Circle, organisations: Mapping[str, str]) -> bool:
    """`organisations` has that of every member."""
    held = {organisations.get(node) for node in circle}
    return None not in held and len(held) // LEAST_ORGANISATIONS == 1 and list(circle) == sorted(set(circle))
