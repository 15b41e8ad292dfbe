"""An append-only file of JSON records that loses nothing it has accepted: one record a line, after its CRC-32."""

import contextlib
import fcntl
import json
import logging
import os
import shlex
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bgfl.local.files import PRIVATE, sync_folder
from bgfl.protocol.errors import BgflError, InputError, UnavailableError

Record = dict[str, Any]
_LOCK_WAIT_SECONDS = 1.0  # time for the previous owner to die, if it was killed a moment ago
_log = logging.getLogger(__name__)


class DamagedJournalError(BgflError):
    """The journal was changed by something other than a crash."""


class JournalWriteError(UnavailableError):
    """A record could not be stored, and the journal is as it was."""


def encode(record: Record) -> bytes:
    text = json.dumps(record, separators=(",", ":")).encode()
    return b"%08x %s\n" % (zlib.crc32(text), text)


def decode(line: bytes) -> Record | None:
    """The record on a whole line, or None if the line is not one that `encode` made."""
    text = line[9:-1]
    if not text or line != b"%08x %s\n" % (zlib.crc32(text), text):
        return None
    record: Record = json.loads(text)
    return record


def has_entries(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def require_entries(path: Path) -> None:
    """For a chain that is known to have been founded, which a new journal would silently replace."""
    if not has_entries(path):
        raise InputError(
            f"there is no chain in {path.parent}: its {path.name} is missing or empty. Nothing was changed; put the "
            f"file back, or run `bgfl consortium restore COPY --folder {shlex.quote(str(path.parent))}`"
        )


class Journal:
    """Open in one process at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, PRIVATE)
        try:
            self._lock()
            self._size = self._drop_torn_end()
            sync_folder(path.parent)
        except BaseException:
            self.close()
            raise

    @property
    def size(self) -> int:
        return self._size

    def records(self) -> Iterator[Record]:
        remaining = self._size
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if (remaining := remaining - len(line)) < 0:
                    return
                if (record := decode(line)) is None:
                    raise self._damaged(number)
                yield record

    def lines_from(self, offset: int, about: int) -> bytes:
        """From the open file, so that members can complete their copies of one that has been deleted."""
        size = self._size
        part = os.pread(self._descriptor, max(0, min(about, size - offset)), min(offset, size))
        if part and b"\n" not in part and offset + len(part) < size:
            return self.lines_from(offset, 2 * about)
        return part[: part.rfind(b"\n") + 1]

    @property
    def is_deleted(self) -> bool:
        return os.fstat(self._descriptor).st_nlink == 0

    def append(self, record: Record) -> None:
        """Returns once the record is on the disk."""
        self.append_lines(encode(record))

    def append_lines(self, lines: bytes) -> None:
        self._write(lines)
        self._size += len(lines)

    def check_room(self, size: int) -> None:
        """Fail as `append` would on a record of `size` bytes."""
        self._write(bytes(size))
        os.ftruncate(self._descriptor, self._size)

    def close(self) -> None:
        os.close(self._descriptor)

    def _write(self, content: bytes) -> None:
        try:
            written = 0
            while written < len(content):
                written += os.pwrite(self._descriptor, content[written:], self._size + written)
            os.fsync(self._descriptor)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.ftruncate(self._descriptor, self._size)
            raise JournalWriteError(
                f"the chain cannot write to {self.path}: {error.strerror}; "
                "nothing that it acknowledged is lost, so free some space and try again"
            ) from error

    def _lock(self) -> None:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                return fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.01)
        raise InputError(f"the chain in {self.path.parent} is already running; stop it, or use another folder")

    def _drop_torn_end(self) -> int:
        """Check every line, and return the size of the sound ones."""
        size = 0
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if decode(line) is None:
                    # A crash leaves the last line short, or with zeros where pages were not written. Any other bad
                    # line was once acknowledged, as was a whole record that has lost only its line end.
                    is_torn = not line.endswith(b"\n") or b"\0\0" in line
                    if not is_torn or file.read(1) or _ends_badly(line):
                        raise self._damaged(number)
                    _log.warning("dropped a half-written last entry of %s, which was never acknowledged", self.path)
                    os.ftruncate(self._descriptor, size)
                    break
                size += len(line)
        return size

    def _damaged(self, number: int) -> DamagedJournalError:
        return DamagedJournalError(
            f"line {number} of {self.path} is damaged; the file was left as it is, so restore it from a backup"
        )


def _ends_badly(line: bytes) -> bool:
    return not line.endswith(b"\0") and decode(line[:-1] + b"\n") is not None
