"""The files that a Flower client reads by itself. They are counted, shared and divided as they are written."""

import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import Any, Self

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from bgfl.data.model_file import blamed
from bgfl.data.raw import Arrays, OwnSource, Source, Table
from bgfl.data.rows import FILES, Given
from bgfl.data.sizes import check_arrays
from bgfl.data.tables import PARQUET, WORKBOOKS, read_table
from bgfl.protocol.errors import DataError, ProtocolError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array, Tensors


class ClientFiles:
    """A file or a folder. With no `path`, one is to be made in a scratch folder that lasts as long as this does."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or Path(mkdtemp(prefix="bgfl-rows-"))
        if path is None:
            weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def open(self) -> Path:
        return self.path

    def take(self, indices: Array) -> Self:
        """A client scores all that it has read."""
        return self

    def to_tensors(self) -> Tensors:
        names = {file: Path("rows", file.relative_to(self.path)) for file in _files_in(self.path)}
        named = names or {self.path: Path(f"rows{self.path.suffix}")}
        return {f"{FILES}{name.as_posix()}": np.fromfile(file, np.uint8) for file, name in named.items()}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        files = cls()
        for name, content in tensors.items():
            inner = PurePosixPath(name.removeprefix(FILES))
            if not inner.parts or not inner.parts[0].startswith("rows") or ".." in inner.parts:
                raise ProtocolError(f"'{name:.80}' cannot name a file of validation rows")
            (files.path / inner).parent.mkdir(parents=True, exist_ok=True)
            content.tofile(files.path / inner)
        files.path = min(files.path.iterdir())
        return files


@dataclass(frozen=True, eq=False, kw_only=True)
class ClientSource(OwnSource):
    """`whole` has a row for each one of `path`, or is None if its form is unknown. `positions` picks some of them."""

    path: Path
    whole: Source | None
    positions: Array | None = None

    @cached_property
    def given(self) -> Given:
        if self.positions is None:
            return ClientFiles(self.path)
        files = ClientFiles()
        files.path = self.write(files.path / "rows")
        return files

    def take(self, indices: ArrayLike) -> Self:
        if self.whole is None or self.path.suffix.lower() in WORKBOOKS:
            raise DataError(
                f"{self.path} cannot be divided among clients; give a text table, Parquet, .npz or a folder"
            )
        rows = np.asarray(indices, np.int64)
        return replace(self, guide=self.guide.take(rows), positions=self._picked()[rows])

    def write(self, stem: Path) -> Path:
        copy, suffix = Path(f"{stem}{self.path.suffix}"), self.path.suffix.lower()
        if self.path.is_dir():
            files = _files_in(self.path)
            for file in (files[index] for index in self._picked()):
                (target := copy / file.relative_to(self.path)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
        elif self.positions is None:
            shutil.copyfile(self.path, copy)
        elif suffix == ".npz":
            arrays, count = _arrays_in(self.path)
            parts: Any = {name: a[self.positions] if a.shape[:1] == (count,) else a for name, a in arrays.items()}
            np.savez(copy, **parts)
        elif suffix in PARQUET:
            pq.write_table(pq.read_table(self.path).take(self.positions), copy)
        else:
            copy.write_bytes(self._lines())
        return copy

    def _picked(self) -> Array:
        return np.arange(len(self)) if self.positions is None else self.positions

    def _lines(self) -> bytes:
        """The header, and each picked row as it was typed."""
        assert isinstance(self.whole, Table)
        lines = self.path.read_bytes().splitlines(keepends=True)
        spans = list(pairwise([0, *(self.whole.frame.index - 1), len(lines)]))
        return b"".join(b"".join(lines[slice(*spans[index])]) for index in (0, *(self._picked() + 1)))


def client_source(make_client: Callable[..., Any], path: Path, data: DataSettings) -> ClientSource:
    """Rows that BGFL cannot count are as many as the client says that it scores."""
    path.stat()
    with suppress(DataError, ValueError):
        whole = _rows_of(path, data)
        return ClientSource(guide=whole, as_given=True, path=path, whole=whole)
    with blamed(f"make_client and its evaluate on {path}", DataError):
        client = make_client(path)
        count = int(client.evaluate(client.get_parameters({}), {})[1])
    return ClientSource(guide=Arrays(np.zeros((count, 1)), None, str(path)), as_given=True, path=path, whole=None)


def _rows_of(path: Path, data: DataSettings) -> Source:
    """A folder has a row for each file, whose class is its own folder."""
    if path.is_dir():
        labels = [file.parent.name for file in _files_in(path)]
        return Arrays(np.zeros((len(labels), 1)), np.array(labels), str(path))
    if path.suffix.lower() != ".npz":
        return Table(read_table(path, data))
    arrays, count = _arrays_in(path)
    y = arrays.get("y")
    return Arrays(np.zeros((count, 1)), y if y is not None and y.shape == (count,) else None, str(path))


def _arrays_in(path: Path) -> tuple[Tensors, int]:
    check_arrays(path)
    with np.load(path) as file:
        arrays = dict(file)
    return arrays, len(max(arrays.values(), key=np.size))


def _files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("[!.]*") if file.is_file())
