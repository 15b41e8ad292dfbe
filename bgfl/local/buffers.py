"""Room for a model's bytes. Clearing new pages costs more than most work on them, so large buffers are used again."""

import weakref
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

Data = bytes | memoryview

_GRAIN = 2 << 20
"""A huge page. A model and its envelope mostly round up to the same size."""
_LARGEST_KEPT = 64 << 20
_spare: deque[memoryview] = deque(maxlen=2)


def new_buffer(size: int) -> memoryview:
    """Its contents are arbitrary. NumPy asks for huge pages, which fill three times as quickly as `bytes`."""
    import numpy as np  # the chain's gateway shares this module, and is small without NumPy

    if not _GRAIN < size <= _LARGEST_KEPT:
        return np.empty(size, np.uint8).data
    room = size + -size % _GRAIN
    block = _take_spare(room) or np.empty(room, np.uint8).data
    # Every view and array of the result keeps `lease` alive, since it is the outermost array over `block`.
    lease = np.frombuffer(block, np.uint8, size)
    weakref.finalize(lease, _spare.append, block)
    return lease.data


def gather(parts: Iterable[bytes], most: int) -> memoryview:
    buffer, size = new_buffer(most), 0
    for part in parts:
        buffer[size : size + len(part)] = part
        size += len(part)
    return buffer[:size]


def slices(data: Data, size: int) -> list[memoryview]:
    return [memoryview(data)[at : at + size] for at in range(0, len(data), size)]


def _take_spare(room: int) -> memoryview | None:
    with suppress(IndexError):
        while len(block := _spare.pop()) != room:
            pass
        return block
    return None
