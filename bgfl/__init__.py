"""Federated learning without a trusted server."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bgfl.client.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> object:
    """Imports the client on first use, so that the command line starts quickly."""
    if name != "Client":
        raise AttributeError(f"module 'bgfl' has no attribute {name!r}")
    from bgfl.client.client import Client

    return Client
