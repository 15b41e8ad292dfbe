"""The settings of a task that say what is learned, and how each node trains."""

from typing import Literal

from pydantic import Field

from bgfl.protocol.base import Record


class DataSettings(Record):
    target: str | None = Field(None, description="The column to predict.")
    drop: tuple[str, ...] = Field((), description="Columns to leave out.")
    missing: tuple[str | float, ...] = Field((), description="Further values that mean 'missing', such as -200.")


class ModelSettings(Record):
    kind: Literal["auto", "mlp", "cnn1d", "cnn2d", "lstm"] = Field("auto", description="The network.")


class TrainingSettings(Record):
    epochs: int = Field(2, ge=1, description="Passes over a node's rows in each step.")
    batch_size: int = Field(32, ge=1, description="Rows in each batch.")
    learning_rate: float = Field(0.003, gt=0, description="The optimiser's step size.")
    optimizer: Literal["adam", "sgd"] = Field("adam", description="Started afresh in each step.")
