"""Writing a file so that a crash leaves either its old or its new contents."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from bgfl.local.buffers import Data

PRIVATE = 0o600
"""The mode of a file that only its owner can read."""


def write_atomically(path: Path, data: bytes | Iterable[Data], mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fchmod(handle, mode)
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Until this returns, a power cut can undo a file's creation or replacement."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
