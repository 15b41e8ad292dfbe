"""Federated learning without a trusted server."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bgfl.client.client import Client
    from bgfl.learning.trained import TrainedModel

__all__ = ["Client", "TrainedModel"]

_HOMES = {"Client": "bgfl.client.client", "TrainedModel": "bgfl.learning.trained"}


def __getattr__(name: str) -> object:
    """Imports each on first use, so that the command line starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'bgfl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
