"""How raw rows become a model's inputs. It is fixed at publishing, so that every site encodes alike."""

from typing import Literal, Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from bgfl.protocol.base import Record
from bgfl.protocol.learning_settings import DataSettings, Kind, Metric, ModelSettings, TrainingSettings

Cycle = Literal["day", "week", "year"]


class Column(Record):
    """One column of a table, and the inputs that it gives.

    A category gives one for each value and one for 'other'. A number gives one, and with `marks_missing` a second
    that is 1 where it is missing. A date gives a sine and a cosine for each cycle, after those of a number, its days
    since 1970, if it has a `trend`.
    """

    name: str
    kind: Literal["number", "category", "date"]
    mean: float = 0.0
    scale: PositiveFloat = 1.0
    marks_missing: bool = False
    categories: tuple[str, ...] = ()
    trend: bool = False
    cycles: tuple[Cycle, ...] = ()

    @property
    def width(self) -> int:
        if self.kind == "category":
            return len(self.categories) + 1
        return (self.kind == "number" or self.trend) + self.marks_missing + 2 * len(self.cycles)


class Scaling(Record):
    """The scaling of an array's examples: one mean and scale for all values, or one for each index of `axis`."""

    axis: int
    means: tuple[float, ...]
    scales: tuple[PositiveFloat, ...]


class Schema(Record):
    """A table has `columns`, and an array has `scaling`. `input_shape` is that of one encoded example."""

    kind: Kind
    data: DataSettings
    layout: Literal["flat", "series", "image"]
    input_shape: tuple[PositiveInt, ...]
    columns: tuple[Column, ...] = ()
    scaling: Scaling | None = None
    classes: tuple[str, ...] = ()
    class_weights: tuple[PositiveFloat, ...] = ()
    target_mean: float = 0.0
    target_scale: PositiveFloat = 1.0

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.columns) == (self.scaling is not None):
            raise ValueError("a schema has either columns or a scaling")
        if (self.kind == "classification") != (len(self.classes) >= 2):
            raise ValueError("a classification has two classes or more, and a regression has none")
        if len(self.class_weights) not in (0, len(self.classes)):
            raise ValueError("there must be one weight for each class")
        return self

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1

    @property
    def default_metric(self) -> Metric:
        if self.kind == "regression":
            return "rmse"
        return "balanced_accuracy" if self.class_weights else "accuracy"


class Blueprint(Record):
    """All that a node needs to build and train a task's model."""

    data_schema: Schema
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
