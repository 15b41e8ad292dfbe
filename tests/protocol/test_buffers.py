import numpy as np
import pytest
import torch

from bgfl.local.buffers import new_buffer
from bgfl.protocol.limits import MIB

SIZE = 5 * MIB
VIEWS = {
    "slice": lambda buffer: buffer[8:].toreadonly(),
    "array": lambda buffer: np.ndarray(100, np.uint8, buffer, 8)[10:].reshape(9, 10).T,
    "frombuffer": lambda buffer: np.frombuffer(buffer[8:], np.uint8)[1:],
    "tensor": lambda buffer: torch.from_numpy(np.ndarray(100, np.uint8, buffer))[1:],
}


@pytest.mark.parametrize("view_of", VIEWS.values(), ids=VIEWS)
def test_a_buffer_is_used_again_only_when_its_last_view_is_gone(view_of):
    buffer = new_buffer(SIZE)
    np.asarray(buffer).fill(1)
    address, view = np.asarray(buffer).ctypes.data, view_of(buffer)
    del buffer
    others = [np.asarray(new_buffer(SIZE)) for _ in range(4)]
    for other in others:
        other.fill(2)
    assert (np.asarray(view) == 1).all()
    del view
    again = np.asarray(new_buffer(SIZE + 62))
    assert (again.ctypes.data, len(again), again[0]) == (address, SIZE + 62, 1)
