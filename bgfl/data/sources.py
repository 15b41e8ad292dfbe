"""Opening a user's data."""

from collections.abc import Iterable
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bgfl.data.choices import choose_data_settings
from bgfl.data.model_file import Functions, blamed, run_model_file
from bgfl.data.raw import SAVED, Arrays, OwnSource, Source, Table
from bgfl.data.series import with_final_lives, with_remaining_life
from bgfl.data.sizes import check_arrays
from bgfl.data.splitting import hold_out, strata
from bgfl.data.tables import adopt_frame, read_table
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array

__all__ = ["Source", "choose_data_settings", "hold_out", "read_source", "read_test", "source_from_arrays", "strata"]

Data = Source | Path | str | pd.DataFrame | Array | tuple[ArrayLike, ArrayLike]


def read_source(
    path: Path | str, data: DataSettings, code: bytes | None = None, expected: Iterable[str] = ()
) -> Source:
    """A table, an .npz with the arrays x and y, or what `load_data` in the task's `code` makes of the path.

    The rows keep their order. `expected` names columns that help to find a header.
    """
    path = Path(path)
    is_saved = path.stem.endswith(SAVED) and path.suffix != ".json"
    functions = run_model_file(None if is_saved else code)
    try:
        if "make_client" in functions:
            from bgfl.data.client_files import client_source

            source: Source = client_source(functions["make_client"], path, data)
        elif "load_data" in functions:
            source = _load(functions, path, data)
        else:
            source = _read_arrays(path) if path.suffix.lower() == ".npz" else Table(read_table(path, data, expected))
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from None
    return _completed(source, data)


def source_of(given: Data, data: DataSettings, code: bytes | None = None, expected: Iterable[str] = ()) -> Source:
    """A path is read by `read_source`. What is in memory already stands for what `load_data` would give."""
    if isinstance(given, Source):
        return given
    if isinstance(given, Path | str):
        return read_source(given, data, code, expected)
    if isinstance(given, pd.DataFrame):
        return _completed(Table(adopt_frame(given, "the DataFrame", data)), data)
    return _completed(source_from_arrays(*given) if isinstance(given, tuple) else source_from_arrays(given, None), data)


def _completed(source: Source, data: DataSettings) -> Source:
    if not len(source):
        raise DataError(f"{source.origin} has no rows")
    if isinstance(source, Table):
        return with_remaining_life(source, data) if data.remaining_life else source
    if isinstance(source, OwnSource) and isinstance(source.guide, Table) and not data.is_series:
        return source
    if data.is_series or data.unit:
        raise DataError(f"{source.origin} holds arrays, but data.unit, data.window and remaining_life are for tables")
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
        if targets.shape[:1] != (len(inputs),) or targets.ndim > 2 or 0 in targets.shape[1:]:
            raise DataError(f"{origin}: y has shape {targets.shape}; it needs a row for each of {len(inputs)} x")
        targets = targets.reshape(-1) if targets.shape[1:] == (1,) else targets
        targets = targets.astype(str) if targets.dtype.kind in "SO" else targets
    return Arrays(inputs[:, None] if inputs.ndim == 1 else inputs, targets, origin)


def _load(functions: Functions, path: Path, data: DataSettings) -> Source:
    from bgfl.data.loaded import SHARE, adopt, read_share  # they import PyTorch

    path, positions = read_share(path) if path.name.endswith(SHARE) else (path, None)
    path.stat()
    as_given = "train" in functions or "evaluate" in functions
    with blamed(f"load_data on {path}", DataError):
        loaded = functions["load_data"](path)
        if isinstance(loaded, pd.DataFrame) and not as_given:
            return Table(adopt_frame(loaded, path, data))
        if isinstance(loaded, tuple) and len(loaded) == 2 and not as_given:
            return source_from_arrays(*loaded, origin=str(path))
        return adopt(loaded, path, positions, data, as_given)


def _read_arrays(path: Path) -> Source:
    try:
        check_arrays(path)
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            names = {name.lower(): name for name in arrays.files}
            if "x" not in names:
                raise DataError(f"{path} needs the arrays x and y, but has {', '.join(arrays.files) or 'none'}")
            return source_from_arrays(arrays[names["x"]], arrays[names["y"]] if "y" in names else None, str(path))
    except (ValueError, BadZipFile, EOFError, ZlibError) as error:
        raise DataError(f"{path} is not an .npz file of plain arrays: {error}") from None
