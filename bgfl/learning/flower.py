"""A Flower NumPyClient as a task's model. Its parameters are tensors named 0, 1, 2 and so on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
from cachetools import LRUCache

from bgfl.data.model_file import SIGNATURES, Functions, ModelError, TrainingCodeError, blamed
from bgfl.data.rows import Rows
from bgfl.learning.own_loop import TrainingStep, as_numbers
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.tensors import Array, Dtype, Manifest, Tensors, TensorSpec

_CLIENTS_KEPT = 2


class FlowerModel:
    def __init__(self, functions: Functions, blueprint: Blueprint) -> None:
        self._functions, self._config = functions, blueprint.parameters
        self.manifest = Manifest(
            tensors={str(index): spec for index, spec in enumerate(blueprint.data_schema.own.arrays)}
        )
        self._clients: LRUCache[Path, Any] = LRUCache(_CLIENTS_KEPT)
        self._weights: Tensors = {}

    def zeros(self) -> Tensors:
        return {name: np.zeros(spec.shape, spec.dtype) for name, spec in self.manifest.tensors.items()}

    def load(self, weights: Tensors) -> None:
        self._weights = weights

    def weights(self) -> Tensors:
        return self._weights

    def train(self, rows: Rows, step: TrainingStep) -> None:
        config = {"server_round": step.round, "num_rounds": step.rounds} | self._config
        with blamed("the client's fit", TrainingCodeError):
            fitted, _, _ = self._client(rows).fit(self._parameters(), config)
            arrays, specs = [np.asarray(array) for array in fitted], self.manifest.tensors
        if (shapes := [array.shape for array in arrays]) != (wanted := [spec.shape for spec in specs.values()]):
            raise TrainingCodeError(f"the client's fit gave parameters of shapes {shapes}, not {wanted}")
        self._weights = {name: array.astype(specs[name].dtype) for name, array in zip(specs, arrays, strict=True)}

    def evaluate(self, rows: Rows) -> dict[str, float]:
        with blamed("the client's evaluate"):
            loss, _, metrics = self._client(rows).evaluate(self._parameters(), dict(self._config))
            numbers = {name: value for name, value in metrics.items() if not isinstance(value, str | bytes)}
        return as_numbers(numbers | {"loss": loss})

    def predict(self, given: Any) -> Any:
        with blamed(SIGNATURES["predict"]):
            return self._functions["predict"](self._parameters(), given)

    def _parameters(self) -> list[Array]:
        """Copies, since a client keeps them as its model's own."""
        return [self._weights[name].copy() for name in self.manifest.tensors]

    def _client(self, rows: Rows) -> Any:
        path = _path(rows)
        if path not in self._clients:
            self._clients[path] = _make(self._functions, path)
        return self._clients[path]


def first_parameters(functions: Functions, rows: Rows) -> Tensors:
    client = _make(functions, _path(rows))
    with blamed("the client's get_parameters"):
        arrays = [np.array(array) for array in client.get_parameters({})] if hasattr(client, "get_parameters") else []
    if not arrays:
        raise ModelError("the client needs a get_parameters(config) that gives the weights to start from")
    return {str(index): array for index, array in enumerate(arrays)}


def array_specs(parameters: Tensors) -> Sequence[TensorSpec]:
    """Whole numbers, such as BatchNorm's counts, are mixed as buffers are."""
    for name, array in parameters.items():
        if array.dtype.name not in get_args(Dtype):
            raise ModelError(f"the client's parameter {name} has type {array.dtype}; use {', '.join(get_args(Dtype))}")
    return tuple(
        TensorSpec(
            role="parameter" if a.dtype.kind == "f" else "buffer", dtype=cast(Dtype, a.dtype.name), shape=a.shape
        )
        for a in parameters.values()
    )


def _make(functions: Functions, path: Path) -> Any:
    with blamed(SIGNATURES["make_client"]):
        client = functions["make_client"](path)
    client = getattr(client, "numpy_client", client)  # from `to_client()`
    if absent := [name for name in ("fit", "evaluate") if not callable(getattr(client, name, None))]:
        raise ModelError(f"make_client must return an object with a NumPyClient's methods, but it has no {absent[0]}")
    return client


def _path(rows: Rows) -> Path:
    if rows.given is None or not isinstance(path := rows.given.open(), Path):
        raise ModelError("a Flower client reads its rows from a file, and these rows have none")
    return path
