"""Predictions for a raw file as CSV."""

import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from bgfl.learning.trained import TrainedModel

_FORMULA = re.compile(r"(?![+-]?\d+[.,]?\d*$)\s*[=+\-@]")


def predict(folder: Path, file: Path, out: TextIO, warn: Callable[[str], None] = warnings.warn) -> None:
    """Write one row for each row of `file`, which need not have the target."""
    frame = TrainedModel(folder, warn=warn).predict(file)
    for name, cells in frame.items():
        if cells.dtype.kind == "O":
            frame[name] = cells.map({label: _as_text(label) for label in cells.unique()})
        elif str(name).startswith("probability_"):
            frame[name] = cells.map("{:.6f}".format)
    frame.to_csv(out, index=False, lineterminator="\n")


def _as_text(label: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running the label as a formula."""
    return f"'{label}" if isinstance(label, str) and len(label) > 1 and _FORMULA.match(label) else label
