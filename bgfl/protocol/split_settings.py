"""The settings of a task that say how a site's devices divide the model among them."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

SplitStrategy = Literal["off", "auto", "1", "2", "3"]
Bits = Literal[32, 16, 8]

CUTS_NEEDED: dict[SplitStrategy, int] = {"off": 0, "auto": 1, "1": 0, "2": 1, "3": 2}
MOVES_LABELS: frozenset[SplitStrategy] = frozenset({"1", "3"})

Split = Annotated[
    SplitStrategy,
    BeforeValidator(str),  # TOML reads `split = 2` as a number
    Field(description="Lets devices lend layers within their site; a number is one of SplitPred's strategies."),
]
SplitBits = Annotated[Bits, Field(description="Bits for each activation and gradient that crosses a cut.")]
SplitCuts = Annotated[
    tuple[PositiveInt, ...],
    Field(max_length=2, description="Cut after these layers, counted from 1; empty lets each site choose."),
]


def check_cuts(split: SplitStrategy, cuts: tuple[int, ...]) -> None:
    if cuts and split not in ("2", "3"):
        raise ValueError("split_cuts goes with split = 2 or 3")
    if cuts and (len(cuts) != CUTS_NEEDED[split] or list(cuts) != sorted(set(cuts))):
        raise ValueError("split_cuts takes one layer under split = 2, and two in rising order under split = 3")
