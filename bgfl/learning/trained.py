"""A finished model, loaded for use on one machine."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from bgfl.data.misfits import misfits
from bgfl.data.model_file import SIGNATURES, ModelError, blamed
from bgfl.data.packages import check_packages
from bgfl.data.preprocessing import encode, encode_inputs
from bgfl.data.raw import OwnSource
from bgfl.data.sources import Data, Source, source_of
from bgfl.learning import approval
from bgfl.learning.export import CODE, load_export
from bgfl.learning.learner import Learner
from bgfl.learning.scores import answers
from bgfl.protocol.errors import DataError

_VALUES_AT_ONCE = 1 << 24


class TrainedModel:
    """The model in a folder that `run` or `export` wrote, or in a zip of one.

    Its code, if it has any, must be the user's own or approved; `approve` lists SHA-256 digests. `warn` hears of
    columns that are unlike the training rows. Data is a path, a DataFrame, an array, or a pair of arrays (x, y).
    """

    def __init__(
        self, path: Path | str, *, approve: str | Iterable[str] = (), warn: Callable[[str], None] = warnings.warn
    ) -> None:
        self.exported, self._warn = load_export(Path(path)), warn
        approval.approve([approve] if isinstance(approve, str) else approve)
        approval.require_approval(self.exported.code, Path(path, CODE))
        check_packages(self.exported.blueprint.model.packages, subject="this machine")
        self.schema, tensors = self.exported.blueprint.data_schema, self.exported.tensors
        self.learner = Learner(self.exported.blueprint, frozen=tensors, code=self.exported.code)
        self.weights = {name: tensors[name] for name in self.learner.manifest.moving}

    def predict(self, data: Data) -> pd.DataFrame:
        """One row for each row of `data`, which need not have the target: the prediction, and each probability."""
        source = self.read(data)
        if "predict" in self.schema.own.functions:
            return self._own_predictions(source)
        if not self.schema.own.takes_x:
            raise ModelError(
                f"only the model's own code knows how rows become its inputs, and it has no {SIGNATURES['predict']}. "
                "Load the weights in model.safetensors with that code"
            )
        inputs, parts = encode_inputs(source, self.schema), math.prod(self.schema.input_shape) * len(source)
        batches = np.array_split(np.arange(len(source)), min(len(source), 1 + parts // _VALUES_AT_ONCE))
        self.check_fit(source)
        outputs = np.concatenate([self.learner.outputs(self.weights, inputs.of(rows)) for rows in batches])
        return pd.DataFrame(answers(self.schema, outputs), data.index if isinstance(data, pd.DataFrame) else None)

    def evaluate(self, data: Data) -> dict[str, float]:
        """Every metric that these rows define."""
        source = self.read(data)
        rows = encode(source, self.schema)
        self.check_fit(source)
        return self.learner.report(self.weights, rows)

    def read(self, data: Data) -> Source:
        names = [column.name for column in self.schema.columns]
        return source_of(data, self.schema.data, self.exported.code, expected=names)

    def _own_predictions(self, source: Source) -> pd.DataFrame:
        if not isinstance(source, OwnSource):
            raise DataError("this model's code reads its data from a path")
        predicted = self.learner.own_predictions(self.weights, source.given.open())
        with blamed("reading what predict returned as a table"):
            if isinstance(predicted, pd.DataFrame | Mapping):
                return pd.DataFrame(predicted)
            frame = pd.DataFrame(np.asarray(predicted))
        return frame.set_axis(["prediction"], axis=1) if frame.shape[1] == 1 else frame.add_prefix("prediction_")

    def check_fit(self, source: Source) -> None:
        for misfit in misfits(source, self.schema):
            self._warn(f"{misfit}.")
