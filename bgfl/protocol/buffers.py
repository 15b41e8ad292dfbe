"""Room for a model's bytes."""

Data = bytes | memoryview


def new_buffer(size: int) -> memoryview:
    """NumPy asks for huge pages, which makes filling a large buffer three times as quick as filling `bytes`."""
    import numpy as np  # the chain's gateway shares this module, and is small without NumPy

    return np.empty(size, np.uint8).data
