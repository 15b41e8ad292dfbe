"""Whether a Kubo would show strangers what it holds."""

import re
import socket
from contextlib import suppress
from typing import Any

from bgfl.net.routes import is_loopback

_OPEN_GREETING = b"\x13/multistream/"  # under a swarm key, even this is encrypted
_GREETING_SECONDS = 1


def exposure(config: dict[str, Any], listening: list[str], host: str) -> str | None:
    """What is wrong, given its configuration, the multiaddresses that it listens on, and the host that it runs on."""
    routing = (config.get("Routing") or {}).get("Type") or "auto"
    if routing != "none":
        return f"its Routing.Type is {routing}, not none, so it announces what it holds"
    if config.get("Bootstrap"):
        return "its Bootstrap list is not empty, so it dials strangers"
    for address in listening:
        found = re.fullmatch(r"/ip[46]/([^/]+)/(tcp|udp)/(\d+).*", address)
        if not found or is_loopback(found[1]):
            continue
        # Kubo offers nothing over UDP once it has a swarm key, and its RPC port has no other word of the key.
        if found[2] == "udp" or _greets_anyone(found[1] if is_loopback(host) else host, int(found[3])):
            return f"it has no swarm key, so anyone who reaches {address} can fetch from it"
    return None


def _greets_anyone(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), _GREETING_SECONDS) as connection:
        return connection.recv(len(_OPEN_GREETING)) == _OPEN_GREETING
    return False
