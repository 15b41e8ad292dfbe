"""Predictions for a raw file, from an exported model."""

import csv
import re
from math import prod
from pathlib import Path
from typing import TextIO

import numpy as np

from bgfl.data.preprocessing import encode_inputs
from bgfl.data.sources import read_source
from bgfl.learning.export import load_export
from bgfl.learning.learner import Learner
from bgfl.learning.scores import probabilities, quantities

_VALUES_AT_ONCE = 1 << 24
_FORMULA = re.compile(r"(?![+-]?\d+[.,]?\d*$)\s*[=+\-@]")


def predict(folder: Path, file: Path, out: TextIO) -> None:
    """Write CSV with one row for each row of `file`, which need not have the target."""
    model = load_export(Path(folder))
    schema = model.blueprint.data_schema
    source = read_source(file, schema.data, model.code, expected=[column.name for column in schema.columns])
    inputs, learner = encode_inputs(source, schema), Learner(model.blueprint, code=model.code)
    batches = np.array_split(
        np.arange(len(source)), 1 + (len(source) - 1) * prod(schema.input_shape) // _VALUES_AT_ONCE
    )
    outputs = np.concatenate([learner.outputs(model.tensors, inputs.of(rows)) for rows in batches])
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["prediction", *(f"probability_{name}" for name in schema.classes)])
    if schema.kind == "regression":
        writer.writerows([value] for value in quantities(schema, outputs).tolist())
        return
    names = np.array([_as_text(name) for name in schema.classes], object)[outputs.argmax(axis=1)]
    for name, shares in zip(names, probabilities(outputs), strict=True):
        writer.writerow([name, *(f"{share:.6f}" for share in shares.tolist())])


def _as_text(label: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the label as a formula."""
    return f"'{label}" if len(label) > 1 and _FORMULA.match(label) else label
