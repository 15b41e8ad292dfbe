"""The settings of a task that say what is learned, and how each node trains."""

from math import ceil
from typing import Any, Literal

from pydantic import Field, PositiveInt, model_validator

from bgfl.protocol.base import Record

Kind = Literal["classification", "regression"]
Metric = Literal["accuracy", "balanced_accuracy", "f1", "rmse", "mae", "r2"]
LOWER_IS_BETTER: frozenset[Metric] = frozenset({"rmse", "mae"})
METRICS: dict[Kind, tuple[Metric, ...]] = {
    "classification": ("accuracy", "balanced_accuracy", "f1"),
    "regression": ("rmse", "mae", "r2"),
}


class DataSettings(Record):
    target: str | None = Field(None, description="The column to predict.")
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
    def is_series(self) -> bool:
        return self.window > 1 or self.remaining_life

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: Any) -> Any:
        """Let one value stand for a list of one, and give remaining life its name."""
        if not isinstance(values, dict):
            return values
        lists = ("drop", "keep", "categories", "missing")
        values = values | {name: [values[name]] for name in lists if isinstance(values.get(name), str | int | float)}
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
    file: str | None = Field(None, description="A Python file that defines build_model, loss or load_data.")
    start_from: str | None = Field(None, description="A safetensors file, or the folder of an exported model.")


class TrainingSettings(Record):
    epochs: int = Field(2, ge=1, description="Passes over a node's rows in each step.")
    batch_size: int = Field(32, ge=1, description="Rows in each batch.")
    learning_rate: float = Field(0.003, gt=0, description="The optimiser's step size.")
    optimizer: Literal["adam", "sgd"] = Field("adam", description="The optimiser, started afresh in each step.")
    min_batches: int = Field(0, ge=0, description="A node with few rows adds epochs until it has this many batches.")
    warm_up: int = Field(0, ge=0, description="Batches over which the learning rate rises, in each step.")
    weight_decay: float = Field(0.0, ge=0, description="An L2 penalty, added to the gradient.")
    proximal: float = Field(0.0, ge=0, description="FedProx's mu, which pulls a node towards the shared model.")

    def epochs_for(self, rows: int) -> int:
        return max(self.epochs, ceil(self.min_batches / max(1, ceil(rows / self.batch_size))))
