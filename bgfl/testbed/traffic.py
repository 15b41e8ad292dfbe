"""Byte counts that a node keeps in a file, so that they outlast it and the testbed can read them."""

import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

import numpy as np

from bgfl.protocol.traffic import Channel

_CHANNELS: tuple[Channel, ...] = get_args(Channel)


class FileMeter:
    def __init__(self, path: Path) -> None:
        self._counts = np.memmap(path, np.int64, "r+" if path.exists() else "w+", shape=len(_CHANNELS))
        self._lock = threading.Lock()

    def __call__(self, channel: Channel, size: int) -> None:
        with self._lock:
            self._counts[_CHANNELS.index(channel)] += size


def total_traffic(paths: Iterable[Path]) -> Counter[Channel]:
    total: Counter[Channel] = Counter()
    for path in filter(Path.exists, paths):
        total.update(dict(zip(_CHANNELS, np.fromfile(path, np.int64).tolist(), strict=False)))
    return total
