"""Counting the bytes that leave and enter a site."""

from collections.abc import Callable
from typing import Literal

Channel = Literal["uplink", "downlink", "submission", "replication", "site"]
"""Updates to a leader; work from it; a group's model, once; every fetch from IPFS; traffic within one site."""

Meter = Callable[[Channel, int], None]


def unmetered(channel: Channel, size: int) -> None:
    """The meter of a node that nobody is measuring."""
