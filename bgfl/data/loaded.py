"""Examples that stay in the form that `load_data` gave them, and are read only when they are used."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bgfl.data.examples import Examples
from bgfl.data.raw import SAVED, Arrays, OwnSource, Source, Table
from bgfl.data.rows import Given
from bgfl.data.tables import adopt_frame
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array

SHARE = f"{SAVED}.json"


@dataclass(frozen=True, eq=False, kw_only=True)
class Loaded(OwnSource):
    """`positions` are these examples' among all that `path` gives."""

    examples: Examples
    path: Path
    positions: Array

    @property
    def given(self) -> Given:
        return self.examples

    def inputs(self, rows: Array) -> Array:
        return self.examples.inputs(rows)

    def take(self, indices: ArrayLike) -> Self:
        rows = np.asarray(indices, np.int64)
        taken = self.examples.take(rows)
        return replace(self, guide=self.guide.take(rows), examples=taken, positions=self.positions[rows])

    def write(self, stem: Path) -> Path:
        """Only where the examples are, since they may not fit in memory."""
        file = Path(f"{stem}{SHARE}")
        file.write_text(json.dumps({"path": str(self.path.absolute()), "positions": self.positions.tolist()}))
        return file


def read_share(file: Path) -> tuple[Path, Array]:
    try:
        share = json.loads(file.read_bytes())
        return Path(share["path"]), np.array(share["positions"], np.int64)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{file} does not list a share of some examples: {error}") from None


def adopt(value: Any, path: Path, positions: Array | None, data: DataSettings, as_given: bool) -> Loaded:
    """Reads each example once, for its label, and keeps none."""
    examples = Examples(value) if positions is None else Examples(value).take(positions)
    if examples.is_iterable and not as_given:
        raise DataError("an IterableDataset cannot be shuffled here; define train(model, rows, step) to read it")
    guide: Source
    if isinstance(value, pd.DataFrame):
        guide, first = Table(adopt_frame(examples.value, path, data)), None
    else:
        guide, first = _labelled(examples, str(path))
    names = getattr(value, "classes", ())
    return Loaded(
        guide=guide,
        first=first,
        as_given=as_given,
        class_names=tuple(map(str, names)) if isinstance(names, list | tuple) else (),
        examples=examples,
        path=path,
        positions=np.arange(len(guide)) if positions is None else positions,
    )


def _labelled(examples: Examples, origin: str) -> tuple[Arrays, Array | None]:
    """The last part of each example, if those are labels or short vectors; and the first x, if all are (x, y)."""
    labels, shapes, first = [], set(), None
    for example in examples:
        is_sequence = isinstance(example, tuple | list)
        x = _numbers(example[0] if is_sequence else example) if not is_sequence or len(example) <= 2 else None
        first = x if first is None else first
        shapes.add(None if x is None else x.shape)
        labels.append(_label(example[-1]) if is_sequence and len(example) > 1 else None)
    forms = {None if label is None else np.shape(label) for label in labels}
    y = np.array(labels) if len(forms) == 1 and None not in forms else None
    y = y[:, 0] if y is not None and y.shape[1:] == (1,) else y
    return Arrays(np.zeros((len(labels), 1), np.uint8), y, origin), first if len(shapes) == 1 else None


def _numbers(part: Any) -> Array | None:
    if isinstance(part, dict | str) or (isinstance(part, tuple | list) and len(set(map(np.shape, part))) > 1):
        return None
    values = np.asarray(part)
    return values if values.dtype.kind in "biuf" else None


def _label(part: Any, most: int = 256) -> Any:
    if isinstance(part, str):
        return part
    values = _numbers(part)
    return values.tolist() if values is not None and values.ndim <= 1 and values.size <= most else None
