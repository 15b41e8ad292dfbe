"""TCP tunnels between sites that take no incoming connection, through the one Kubo that all can reach.

Kubo's own circuit relay will not do: its connections are limited ones, which Bitswap does not use. These are two of its
`p2p` streams, joined on the relay's loopback. Each is named after the member and the service that it leads to.
"""

import threading
from typing import Literal, get_args

from bgfl.ipfs.kubo import KuboClient

Service = Literal["swarm", "node"]
_LOOPBACK = "/ip4/127.0.0.1/tcp/"


def peer_id(peer: str) -> str:
    return peer.rpartition("/")[2]


class Tunnels:
    """Safe to share between threads. Kubo forgets its tunnels when it restarts, so `refresh` now and again."""

    def __init__(self, kubo: KuboClient) -> None:
        self._kubo, self._lock = kubo, threading.Lock()
        self._entrances: dict[str, int] = {}
        self._exits: dict[str, str] = {}
        self._is_read = False

    def refresh(self) -> None:
        with self._lock:
            self._read()

    def entrance(self, account: str, service: Service, next_peer: str) -> int:
        """The port on the Kubo's loopback that leads to a member's service."""
        name = _name(account, service)
        with self._lock:
            if name not in self._entrances:
                self._read()  # another process may have opened it
            if name not in self._entrances:
                self._kubo.ask("p2p/forward", [name, f"{_LOOPBACK}0", f"/p2p/{peer_id(next_peer)}"])
                self._read()
            return self._entrances[name]

    def offer(self, account: str, service: Service, port: int, host: str = "127.0.0.1") -> None:
        """Lets the swarm's peers reach a port. Offering it again does nothing."""
        name, target = _name(account, service), f"/ip4/{host}/tcp/{port}"
        with self._lock:
            if not self._is_read:
                self._read()
            if (earlier := self._exits.get(name)) != target:
                if earlier:
                    self._kubo.ask("p2p/close", options={"protocol": name, "target-address": earlier})
                self._kubo.ask("p2p/listen", [name, target])
                self._exits[name] = target

    def pass_on(self, account: str, peer: str) -> None:
        """At the relay."""
        for service in get_args(Service):
            self.offer(account, service, self.entrance(account, service, peer))

    def close(self, account: str) -> None:
        with self._lock:
            for service in get_args(Service):
                self._kubo.ask("p2p/close", options={"protocol": _name(account, service)})
            self._read()

    def _read(self) -> None:
        listed = self._kubo.ask("p2p/ls")["Listeners"] or []
        self._entrances = {
            each["Protocol"]: int(each["ListenAddress"].removeprefix(_LOOPBACK))
            for each in listed
            if each["ListenAddress"].startswith(_LOOPBACK)
        }
        self._exits = {
            each["Protocol"]: each["TargetAddress"] for each in listed if each["ListenAddress"].startswith("/p2p/")
        }
        self._is_read = True


def _name(account: str, service: Service) -> str:
    return f"/x/bgfl/{account}/{service}"
