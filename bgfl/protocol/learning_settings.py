"""The settings of a task that say what is learned, and how each node trains."""

from typing import Literal

from pydantic import Field, PositiveInt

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
    missing: tuple[str | float, ...] = Field((), description="Further values that mean 'missing', such as -200.")
    balance: Literal["auto"] | bool = Field(
        "auto", description="Let every class count equally in the loss; 'auto' does so when a class is rare."
    )
    scale: bool = Field(True, description="Standardise numbers. Turn it off for token numbers or prepared inputs.")


class ModelSettings(Record):
    kind: Literal["auto", "mlp", "cnn1d", "cnn2d", "lstm"] = Field(
        "auto", description="The network; 'auto' takes mlp for rows, lstm for series and cnn2d for images."
    )
    hidden: tuple[PositiveInt, ...] = Field(
        (), max_length=64, description="Widths of the dense hidden layers; empty takes the network's own."
    )


class TrainingSettings(Record):
    epochs: int = Field(2, ge=1, description="Passes over a node's rows in each step.")
    batch_size: int = Field(32, ge=1, description="Rows in each batch.")
    learning_rate: float = Field(0.003, gt=0, description="The optimiser's step size.")
    optimizer: Literal["adam", "sgd"] = Field("adam", description="The optimiser, started afresh in each step.")
    proximal: float = Field(0.0, ge=0, description="FedProx's mu, which pulls a node towards the shared model.")
