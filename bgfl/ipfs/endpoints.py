"""Where a node's endpoint is to be found: at a URL of its own, or through the consortium's relay."""

import re

from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.tunnels import Tunnels
from bgfl.net.routes import Route
from bgfl.protocol.base import Record
from bgfl.protocol.errors import UnavailableError

ENDPOINT = re.compile(r"https?://([\w.-]{1,230}|\[[0-9a-fA-F:.]{2,45}])(:[0-9]{1,5})?/?")
"""A leader chooses its endpoint. With a path or a query, it could aim its members at their own Kubo's RPC port."""
RELAYED = "relay"
"""The endpoint of a node that takes no incoming connection. Its account names its tunnel, so it chooses nothing."""


class Awaited(Record):
    """What an endpoint tells anyone who asks. The chain shows the same a moment later."""

    seats: frozenset[int]


def route_to(url: str) -> Route:
    if not ENDPOINT.fullmatch(url):
        raise ValueError("an endpoint may give only a scheme, a host and a port")
    return Route(url)


class Endpoints:
    """`relay` is the multiaddress of the relay's Kubo, where the consortium has one."""

    def __init__(self, kubo: KuboClient, relay: str | None) -> None:
        self.tunnels, self._relay = Tunnels(kubo), relay

    def route(self, account: str, endpoint: str) -> Route:
        return route_to(self.url(account, endpoint))

    def url(self, account: str, endpoint: str) -> str:
        if endpoint != RELAYED:
            return endpoint
        if self._relay is None:
            raise UnavailableError(
                f"{account} is behind a relay that the connection file does not name; get a new file"
            )
        return f"http://127.0.0.1:{self.tunnels.entrance(account, 'node', self._relay)}"
