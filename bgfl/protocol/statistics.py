"""What a publisher may ask of a dataset, and what a site answers. Nothing in an answer covers only a few rows."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from bgfl.protocol.base import FORMAT, Format, Record
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.messages import Count
from bgfl.protocol.schema import Cycle

ANSWER_SECONDS = 600
"""Nobody waits longer for a survey, so no site answers an older one."""
_MOST_MARKERS = 20
_LARGEST = 1e100

Text = Annotated[str, Field(max_length=1000)]


class Question(Record):
    format: Format = FORMAT
    dataset: str = Field(min_length=1, max_length=100)
    data: DataSettings

    @model_validator(mode="after")
    def _check_markers(self) -> Self:
        if len(self.data.missing) > _MOST_MARKERS:
            raise ValueError(f"data.missing has more than {_MOST_MARKERS} values")
        return self


class Spread(Record):
    """Bin i holds the values from i × 2^exponent up to the next. On such a grid any sites' bins can be added up."""

    mean: float = Field(ge=-_LARGEST, le=_LARGEST)
    deviation: float = Field(ge=0, le=_LARGEST)
    exponent: int = Field(0, ge=-400, le=400)
    bins: dict[Annotated[int, Field(ge=-(2**62), le=2**62)], Count] = Field(default_factory=dict, max_length=256)


class ColumnStatistics(Record):
    name: Text
    kind: Literal["number", "category", "date"]
    gaps: Count = 0
    spread: Spread | None = None
    """Of a date, in days since 1970."""
    categories: dict[Text, Count] = Field(default_factory=dict, max_length=1000)
    trend: bool = False
    cycles: tuple[Cycle, ...] = Field((), max_length=3)


class ArrayStatistics(Record):
    """One spread for all values, or one for each index of `axis`."""

    layout: Literal["flat", "series", "image"]
    shape: tuple[PositiveInt, ...] = Field(min_length=1, max_length=8)
    axis: int = Field(ge=0, le=7)
    spreads: tuple[Spread, ...] = Field(min_length=1)


class Statistics(Record):
    """One site's, or several sites' pooled."""

    format: Format = FORMAT
    rows: Count
    target: ColumnStatistics | None = None
    columns: tuple[ColumnStatistics, ...] = Field((), max_length=10_000)
    arrays: ArrayStatistics | None = None
