"""How raw rows become a model's inputs. It is fixed at publishing, so that every site encodes alike."""

from typing import Literal, Self, get_args

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from bgfl.protocol.base import Record
from bgfl.protocol.learning_settings import (
    LOWER_IS_BETTER,
    METRICS,
    DataSettings,
    Kind,
    Metric,
    ModelSettings,
    Parameters,
    TrainingSettings,
)
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import TensorSpec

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
    rare_share: float = 0.0
    """About how many of an ordinary file's rows have none of the categories."""
    knots: tuple[float, ...] = Field((), max_length=100)
    """Standardised quantiles of a number, in order. The built-in mlp sees where a value lies between each two."""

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


class Target(Record):
    """One thing to predict: a quantity, or one of `classes`."""

    name: str
    mean: float = 0.0
    scale: PositiveFloat = 1.0
    classes: tuple[str, ...] = ()


class OwnCode(Record):
    """What a task's own code takes over from BGFL, and what the trial before publishing found out about it."""

    functions: tuple[Literal["train", "evaluate", "predict", "make_client"], ...] = ()
    as_given: bool = False
    """Whether they take the rows unencoded, as `load_data` gave them."""
    integer_inputs: bool = False
    takes_x: bool = True
    """Whether the module maps a batch of x to the usual outputs. If not, only its own evaluation can judge it."""
    first_scores: dict[str, float] = Field(default_factory=dict, max_length=64)
    """Each metric of its own evaluation, for weights that have learned nothing."""
    scores_one_class: bool = False
    """Whether that evaluation can take the rows of one class alone."""
    arrays: tuple[TensorSpec, ...] = ()
    """A Flower client's parameters."""

    @property
    def trains(self) -> bool:
        return "train" in self.functions or "make_client" in self.functions

    @property
    def evaluates(self) -> bool:
        return "evaluate" in self.functions or "make_client" in self.functions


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
    calibrates: bool = False
    """Whether training shifts the logits by `class_weights`, and the probabilities that users get undo that."""
    target_mean: float = 0.0
    target_scale: PositiveFloat = 1.0
    targets: tuple[Target, ...] = ()
    """Empty unless there are several."""
    own: OwnCode = Field(default_factory=OwnCode)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.columns) == (self.scaling is not None):
            raise ValueError("a schema has either columns or a scaling")
        if (self.kind == "classification") != (len(self.classes) >= 2):
            raise ValueError("a classification has two classes or more, and a regression has none")
        if len(self.class_weights) not in (0, len(self.classes)):
            raise ValueError("there must be one weight for each class")
        if self.kind == "multilabel" and {len(target.classes) for target in self.targets} != {2}:
            raise ValueError("each of several labels has two classes")
        return self

    @property
    def outputs(self) -> int:
        return len(self.classes or self.targets) or 1

    @property
    def all_targets(self) -> tuple[Target, ...]:
        only = Target(
            name=self.data.target or "y", mean=self.target_mean, scale=self.target_scale, classes=self.classes
        )
        return self.targets or (only,)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """Those that can pick the best version."""
        return tuple(name for name in get_args(Metric) if name in self.own.first_scores) or METRICS[self.kind]

    @property
    def default_metric(self) -> Metric:
        liked: list[Metric] = [*METRICS[self.kind][:1], "accuracy", "score", "error"]
        if self.kind == "classification" and (self.class_weights or self.data.balance is True):
            liked.insert(0, "balanced_accuracy")
        return next((name for name in liked if name in self.metrics), "loss")

    def scale_of(self, metric: Metric) -> float:
        """About how large its values are."""
        if self.own.first_scores:
            return (abs(self.own.first_scores[metric]) or 1) if metric in LOWER_IS_BETTER else 1
        return self.target_scale if metric in LOWER_IS_BETTER else 1


class Blueprint(Record):
    """All that a node needs to build and train a task's model."""

    data_schema: Schema
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    rounds: PositiveInt = 1
    parameters: Parameters = Field(default_factory=dict)

    @classmethod
    def of(cls, settings: TaskSettings, schema: Schema) -> Self:
        return cls(
            data_schema=schema,
            model=settings.model,
            training=settings.training,
            rounds=settings.stop.rounds,
            parameters=settings.parameters,
        )

    def training_in(self, round: int) -> TrainingSettings:
        return self.training.in_round(round, self.rounds)
