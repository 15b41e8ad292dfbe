"""Updates that are held for one step. What does not fit a fixed budget of memory waits on disk."""

import mmap
import tempfile
import threading
import weakref
from dataclasses import replace
from pathlib import Path

from bgfl.protocol.envelope import Payload
from bgfl.protocol.limits import MIB

MEMORY_BUDGET = 128 * MIB


class Held:
    """Its memory or its file is given back when nothing refers to it any longer."""

    def __init__(self, payload: Payload, in_memory: bool, folder: Path | None) -> None:
        self.memory = len(payload.data) if in_memory else 0
        self._payload = payload if in_memory else replace(payload, data=b"")
        self._file = None if in_memory else tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        if self._file:
            weakref.finalize(self, self._file.close)
            self._file.write(payload.data)
            self._file.flush()

    @property
    def payload(self) -> Payload:
        if self._file is None:
            return self._payload
        return replace(self._payload, data=memoryview(mmap.mmap(self._file.fileno(), 0, prot=mmap.PROT_READ)))


class Spool:
    """Safe to share between threads. Its files have no names; `folder` chooses their disk, as /tmp may be memory."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._held: weakref.WeakValueDictionary[str, Held] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def find(self, cid: str) -> Held | None:
        return self._held.get(cid)

    def hold(self, cid: str, payload: Payload) -> Held:
        with self._lock:
            room = MEMORY_BUDGET - sum(each.memory for each in self._held.values())
            self._held[cid] = held = self.find(cid) or Held(payload, len(payload.data) <= room, self._folder)
        return held
