"""Taking in members' updates side by side, in memory that does not grow with the group."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from bgfl.local.buffers import Data, gather, new_buffer
from bgfl.protocol.limits import MIB

_SMALL = MIB
_LARGE_IN_MEMORY = 2


class Uploads:
    """Large ones that find no room in memory arrive on disk, and are opened one at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._room, self._opening = threading.Semaphore(_LARGE_IN_MEMORY), threading.Lock()

    @contextmanager
    def received(self, parts: Iterable[bytes], size: int) -> Iterator[Data]:
        if size <= _SMALL:
            yield b"".join(parts)
        elif self._room.acquire(blocking=False):
            try:
                yield gather(parts, size)
            finally:
                self._room.release()
        else:
            with TemporaryFile(dir=self._folder) as file:
                file.writelines(parts)
                file.seek(0)
                with self._opening:
                    buffer = new_buffer(size)
                    yield buffer[: file.readinto(buffer)]
