"""What a publisher may ask of a dataset, and what a site answers. Nothing in an answer covers only a few rows."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from bgfl.protocol.base import FORMAT, Format, Record
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.messages import Cid, Count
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
    code: Cid | None = None
    """A model file whose `load_data` reads the rows."""
    for_client: bool = False
    """Whether a Flower client will read the file itself, so that the publisher needs its form."""
    request: Cid | None = None
    """A `SumRequest`, in the steps that follow for sites that answer only within a sum."""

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


class Part(Record):
    """One of the values that make up an example. `name` is its key, if they have keys."""

    name: Text = ""
    type: Literal["tensor", "array", "scalar", "text"]
    dtype: str = Field("bool", pattern="^(bool|u?int(8|16|32|64)|float(16|32|64))$")
    shape: tuple[PositiveInt, ...] = Field((), max_length=8)


class Form(Record):
    """How rows reach a task's own code, so that the publisher can make some up. It holds none of their values.

    A `tuple`, `dict` or `TensorDataset` has an array for each part. A dataset of `tuples`, `dicts` or `values` has
    whole examples.
    """

    holder: Literal["file", "DataFrame", "tuple", "dict", "TensorDataset", "tuples", "dicts", "values"]
    suffix: str = Field("", pattern=r"^(\.\w{1,10})?$")
    header: tuple[Text, ...] = Field((), max_length=10_000)
    parts: tuple[Part, ...] = Field((), max_length=100)
    named_classes: int = Field(0, ge=0, le=1000)
    """How many the dataset names. The target's categories are then an index, a space and that name."""


class Statistics(Record):
    """One site's, or several sites' pooled."""

    format: Format = FORMAT
    rows: Count
    target: ColumnStatistics | None = None
    further_targets: tuple[ColumnStatistics, ...] = Field((), max_length=1000)
    columns: tuple[ColumnStatistics, ...] = Field((), max_length=10_000)
    arrays: ArrayStatistics | None = None
    form: Form | None = None

    @property
    def targets(self) -> tuple[ColumnStatistics, ...]:
        return (self.target, *self.further_targets) if self.target else ()

    @property
    def all_columns(self) -> tuple[ColumnStatistics, ...]:
        return (*self.targets, *self.columns)

    def with_columns(self, described: Sequence[ColumnStatistics | None]) -> Self:
        """In the place of `all_columns`. The targets stand or fall together."""
        count = len(self.targets)
        target, *further = described[:count] if count and all(described[:count]) else [None]
        columns = tuple(filter(None, described[count:]))
        return self.model_copy(update={"target": target, "further_targets": tuple(further), "columns": columns})
