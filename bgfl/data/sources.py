"""Opening a user's data."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bgfl.data.choices import choose_data_settings
from bgfl.data.model_file import ModelError, blamed, run_model_file
from bgfl.data.raw import SAVED, Arrays, Source, Table
from bgfl.data.series import with_final_lives, with_remaining_life
from bgfl.data.splitting import hold_out, strata
from bgfl.data.tables import adopt_frame, read_table
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings

__all__ = ["Source", "choose_data_settings", "hold_out", "read_source", "read_test", "source_from_arrays", "strata"]


def read_source(
    path: Path | str, data: DataSettings, code: bytes | None = None, expected: Iterable[str] = ()
) -> Source:
    """A table, an .npz with the arrays x and y, or what `load_data` in the task's `code` makes of the path.

    The rows keep their order. `expected` names columns that help to find a header.
    """
    path = Path(path)
    load_data = None if path.stem.endswith(SAVED) else run_model_file(code).get("load_data")
    try:
        if load_data:
            source = _load(load_data, path, data)
        else:
            source = _read_arrays(path) if path.suffix.lower() == ".npz" else Table(read_table(path, data, expected))
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from None
    if not len(source):
        raise DataError(f"{path} has no rows")
    if isinstance(source, Table):
        return with_remaining_life(source, data) if data.remaining_life else source
    if data.is_series or data.unit:
        raise DataError(f"{path} holds arrays, but data.unit, data.window and data.remaining_life are for tables")
    return source


def read_test(path: Path | str, data: DataSettings, code: bytes | None = None, lives: Path | None = None) -> Source:
    """With `lives`, a file of each unit's remaining life after its last row, only those last rows are scored."""
    source = read_source(path, data, code)
    if lives is None:
        return source
    table = read_source(lives, DataSettings(decimal=data.decimal))
    if not isinstance(table, Table):
        raise DataError(f"{lives} must be a table with one row for each unit")
    return with_final_lives(source, data, table)


def source_from_arrays(x: ArrayLike, y: ArrayLike | None, origin: str = "the arrays") -> Source:
    inputs, targets = np.asarray(x), None if y is None else np.asarray(y)
    if inputs.ndim == 0 or inputs.dtype.kind not in "biuf" or 0 in inputs.shape[1:]:
        raise DataError(f"{origin}: x must hold numbers, one example for each index of its first axis")
    if targets is not None:
        if targets.shape not in ((len(inputs),), (len(inputs), 1)):
            raise DataError(f"{origin}: y has shape {targets.shape}; it needs one target for each of {len(inputs)} x")
        targets = targets.reshape(-1).astype(str) if targets.dtype.kind in "SO" else targets.reshape(-1)
    return Arrays(inputs[:, None] if inputs.ndim == 1 else inputs, targets, origin)


def _load(load_data: Callable[..., Any], path: Path, data: DataSettings) -> Source:
    path.stat()
    with blamed(f"load_data on {path}", DataError):
        loaded = load_data(path)
        if isinstance(loaded, pd.DataFrame):
            return Table(adopt_frame(loaded, path, data))
        if isinstance(loaded, tuple) and len(loaded) == 2:
            return source_from_arrays(*loaded, origin=str(path))
        if not hasattr(loaded, "__len__") or hasattr(loaded, "shape"):
            raise ModelError("load_data must return (x, y), a pandas DataFrame, or a Dataset of (x, y) pairs")
        pairs = [loaded[index] for index in range(len(loaded))]
        return source_from_arrays([np.asarray(x) for x, _ in pairs], [np.asarray(y) for _, y in pairs], str(path))


def _read_arrays(path: Path) -> Source:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            names = {name.lower(): name for name in arrays.files}
            if "x" not in names:
                raise DataError(f"{path} needs the arrays x and y, but has {', '.join(arrays.files) or 'none'}")
            return source_from_arrays(arrays[names["x"]], arrays[names["y"]] if "y" in names else None, str(path))
    except (ValueError, BadZipFile, EOFError, ZlibError) as error:
        raise DataError(f"{path} is not an .npz file of plain arrays: {error}") from None
