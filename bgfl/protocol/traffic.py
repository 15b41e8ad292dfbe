"""Counting the bytes that leave and enter a site."""

from collections.abc import Callable
from typing import Literal

Channel = Literal["uplink", "downlink", "replication", "site"]
"""Updates on their way up; work on its way down; all else that crosses IPFS; traffic between one site's devices."""

Meter = Callable[[Channel, int], None]


def unmetered(channel: Channel, size: int) -> None:
    """The meter of a node that nobody is measuring."""
