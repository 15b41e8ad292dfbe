"""The settings of a task that say what is learned, and how each node trains."""

from math import ceil, cos, pi
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, PositiveInt, model_validator

from bgfl.protocol.base import Record

Kind = Literal["classification", "regression", "multilabel", "custom"]
"""Only a task's own code can score a custom one."""
Metric = Literal[
    "accuracy", "balanced_accuracy", "f1", "rmse", "mae", "r2",
    "loss", "error", "mse", "mape", "perplexity",
    "score", "auc", "roc_auc", "average_precision", "precision", "recall", "dice", "iou",
]  # fmt: skip
"""Those whose direction is known, so that they can pick a version. All but the first six need an own evaluation."""
LOWER_IS_BETTER: frozenset[Metric] = frozenset({"rmse", "mae", "loss", "error", "mse", "mape", "perplexity"})
METRICS: dict[Kind, tuple[Metric, ...]] = {
    "classification": ("accuracy", "balanced_accuracy", "f1"),
    "regression": ("rmse", "mae", "r2"),
    "multilabel": ("f1", "accuracy", "balanced_accuracy"),
    "custom": (),
}
Parameters = dict[str, JsonValue]


class DataSettings(Record):
    target: str | None = Field(None, description="The column to predict.")
    targets: tuple[str, ...] = Field((), description="Several columns to predict: all quantities, or all yes or no.")
    kind: Literal["auto", "classification", "regression"] = Field(
        "auto", description="Whether the target is a class or a quantity."
    )
    drop: tuple[str, ...] = Field((), description="Columns to leave out.")
    keep: tuple[str, ...] = Field((), description="Columns to use although they look like IDs.")
    categories: tuple[str, ...] = Field((), description="Columns that hold categories, even if written as numbers.")
    columns: tuple[str, ...] = Field((), description="The names of the columns, for files that have no header.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, for files that leave it in doubt.")
    day_first: bool | None = Field(None, description="Whether 01/02/2024 is in February, for files that leave it open.")
    missing: tuple[str | float, ...] = Field((), description="Further values that mean 'missing', such as -200.")
    balance: Literal["auto"] | bool = Field(
        "auto", description="Let every class count equally in the loss; 'auto' does so when a class is rare."
    )
    scale: bool = Field(True, description="Standardise numbers. Turn it off for token numbers or prepared inputs.")
    unit: str | None = Field(None, description="The column that names a machine or a patient; its rows stay together.")
    time: str | None = Field(None, description="The column that orders a unit's rows; by default the file's order.")
    window: int = Field(
        1, ge=1, le=100_000, description="Each example is a row with those before it, this many in all."
    )
    stride: int = Field(1, ge=1, description="Train and score on every so many rows, counted from a unit's last.")
    remaining_life: bool = Field(False, description="Predict the time to a unit's last row, at which it failed.")
    cap: float | None = Field(None, description="A quantity above this counts as this, as is usual for remaining life.")

    @property
    def all_targets(self) -> tuple[str, ...]:
        return self.targets or ((self.target,) if self.target else ())

    @property
    def is_series(self) -> bool:
        return self.window > 1 or self.remaining_life

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: Any) -> Any:
        """Let one value stand for a list of one, make `target` the first of several, and name remaining life."""
        if not isinstance(values, dict):
            return values
        lists = ("targets", "drop", "keep", "categories", "missing")
        values = values | {name: [values[name]] for name in lists if isinstance(values.get(name), str | int | float)}
        if isinstance(values.get("target"), list | tuple):
            values |= {"targets": values["target"], "target": None}
        if isinstance(targets := values.get("targets"), list | tuple) and targets:
            if values.get("target") not in (None, targets[0]) or len(set(map(str, targets))) < len(targets):
                raise ValueError("give either target or targets, and name each column once")
            values |= {"target": targets[0], "targets": targets if len(targets) > 1 else ()}
        if values.get("remaining_life") and not values.get("target"):
            values["target"] = "remaining_life"
        return values


class ModelSettings(Record):
    kind: Literal["auto", "mlp", "cnn1d", "cnn2d", "lstm"] = Field(
        "auto", description="The network; 'auto' takes mlp for rows, lstm for series and cnn2d for images."
    )
    hidden: tuple[PositiveInt, ...] = Field(
        (), max_length=64, description="Widths of the dense hidden layers; empty takes the network's own."
    )
    file: str | None = Field(None, description="Your own code: a Python file, or a folder with a model.py.")
    packages: tuple[Annotated[str, Field(max_length=100)], ...] = Field(
        (), max_length=64, description="What that code needs at each site, such as 'scikit-learn>=1.5'."
    )
    start_from: str | None = Field(None, description="A safetensors file, or an exported model's folder or zip.")


class TrainingSettings(Record):
    epochs: int = Field(2, ge=1, description="Passes over a node's rows in each step.")
    batch_size: int = Field(32, ge=1, description="Rows in each batch.")
    learning_rate: float = Field(0.003, gt=0, description="The optimiser's step size.")
    optimizer: Literal["adam", "adamw", "sgd"] = Field("adam", description="It starts afresh in each step.")
    momentum: float = Field(0.0, ge=0, lt=1, description="The momentum of sgd, within a step.")
    schedule: Literal["constant", "cosine", "linear"] = Field(
        "constant", description="How the learning rate falls from the first round to the last."
    )
    min_batches: int = Field(0, ge=0, description="A node with few rows adds epochs until it has this many batches.")
    warm_up: int = Field(0, ge=0, description="Batches over which the learning rate rises, in each step.")
    weight_decay: float = Field(0.0, ge=0, description="An L2 penalty; adamw applies it apart from the gradient.")
    proximal: float = Field(0.0, ge=0, description="FedProx's mu, which pulls a node towards the shared model.")
    max_norm: float = Field(0.0, ge=0, description="A batch's gradient is shortened to this length; 0 is off.")
    skewed_rate: float = Field(
        0.0, ge=0, description="A node that lacks a third of the classes trains with sgd at this rate; 0 is off."
    )

    @model_validator(mode="after")
    def _check_momentum(self) -> Self:
        if self.momentum and self.optimizer != "sgd":
            raise ValueError("momentum needs optimizer = 'sgd'; Adam has its own")
        return self

    def in_round(self, number: int, rounds: int) -> Self:
        """With the learning rate of that round, counted from 1."""
        if self.schedule == "constant":
            return self
        done = (min(number, rounds) - 1) / rounds
        share = (1 + cos(pi * done)) / 2 if self.schedule == "cosine" else 1 - done
        return self.model_copy(update={"learning_rate": share * self.learning_rate})

    def batches_for(self, rows: int) -> int:
        return self.epochs_for(rows) * ceil(rows / self.batch_size)

    def epochs_for(self, rows: int) -> int:
        return max(self.epochs, ceil(self.min_batches / max(1, ceil(rows / self.batch_size))))
