"""Room for a model's bytes."""

import numpy as np

Data = bytes | memoryview


def new_buffer(size: int) -> memoryview:
    """NumPy asks for huge pages, which makes filling a large buffer three times as quick as filling `bytes`."""
    return np.empty(size, np.uint8).data
