"""Opening a user's data, and setting validation rows aside."""

from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import ArrayLike

from bgfl.learning.cells import labels
from bgfl.learning.choices import choose_data_settings, kind_of
from bgfl.learning.raw import Arrays, Source, Table
from bgfl.learning.tables import read_table
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array

__all__ = ["Source", "choose_data_settings", "hold_out", "read_source", "source_from_arrays", "strata"]


def read_source(path: Path | str, data: DataSettings) -> Source:
    """A table, or an .npz with the arrays x and y, in the order of the file."""
    path = Path(path)
    try:
        source = _read_arrays(path) if path.suffix.lower() == ".npz" else Table(read_table(path, data))
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from None
    if not len(source):
        raise DataError(f"{path} has no rows")
    return source


def source_from_arrays(x: ArrayLike, y: ArrayLike | None, origin: str = "the arrays") -> Source:
    inputs, targets = np.asarray(x), None if y is None else np.asarray(y)
    if inputs.ndim == 0 or inputs.dtype.kind not in "biuf" or 0 in inputs.shape[1:]:
        raise DataError(f"{origin}: x must hold numbers, one example for each index of its first axis")
    if targets is not None:
        if targets.shape not in ((len(inputs),), (len(inputs), 1)):
            raise DataError(f"{origin}: y has shape {targets.shape}; it needs one target for each of {len(inputs)} x")
        targets = targets.reshape(-1).astype(str) if targets.dtype.kind in "SO" else targets.reshape(-1)
    return Arrays(inputs[:, None] if inputs.ndim == 1 else inputs, targets, origin)


def hold_out(source: Source, data: DataSettings, fraction: float, seed: int) -> tuple[Source, Source]:
    """The rest, and about `fraction` of the rows with some of every class; both keep their order."""
    random = np.random.default_rng(seed)
    held = np.zeros(len(source), bool)
    codes = strata(source, data)
    for code in range(codes.max() + 1):
        rows = np.flatnonzero(codes == code)
        held[random.permutation(rows)[: max(1, round(fraction * len(rows)))]] = True
    if not held.any() or held[codes >= 0].all():
        raise DataError(f"{source.origin} has too few rows with a target to hold some out for validation")
    return source.take(np.flatnonzero(~held)), source.take(np.flatnonzero(held))


def strata(source: Source, data: DataSettings) -> Array:
    """Each row's class, or for a quantity its tenth of the sorted targets; -1 for a row with no target."""
    if kind_of(source, data) == "classification":
        return labels(source.target(data), data)[0]
    values = source.numbers(source.target(data), data)
    known = int((~np.isnan(values)).sum())
    ranks = values.argsort(kind="stable").argsort()
    return np.where(np.isnan(values), -1, ranks * min(10, 1 + known // 50) // max(known, 1))


def _read_arrays(path: Path) -> Source:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            names = {name.lower(): name for name in arrays.files}
            if "x" not in names:
                raise DataError(f"{path} needs the arrays x and y, but has {', '.join(arrays.files) or 'none'}")
            return source_from_arrays(arrays[names["x"]], arrays[names["y"]] if "y" in names else None, str(path))
    except (ValueError, BadZipFile, EOFError, ZlibError) as error:
        raise DataError(f"{path} is not an .npz file of plain arrays: {error}") from None
