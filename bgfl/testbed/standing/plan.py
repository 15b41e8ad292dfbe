"""A standing testbed's parts, and where each listens."""

import socket
from contextlib import ExitStack
from typing import Self

from pydantic import Field, model_validator

from bgfl.keys.cards import SWARM_PORT
from bgfl.protocol.base import Record
from bgfl.protocol.errors import InputError

CHAIN, PUBLISHER = "chain", "publisher"
LOOPBACK = "127.0.0.1"
USUAL_PORTS = {"rpc": 8545, "health": 8546, "swarm": SWARM_PORT, "ipfs": 5001, "api": 8000}
_FIRST_NODE_PORT = 7001
_MOST_NODES = 1000


class StandingPlan(Record):
    """The parts are the chain, the publisher and the sites. `{}` in `hosts` stands for a part's name."""

    sites: int = Field(3, ge=1)
    nodes_per_site: int = Field(3, ge=1)
    hosts: str = LOOPBACK
    ports: dict[str, int] = Field(default_factory=dict)
    """By part and service, where they are not the usual ones."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if not 2 <= len(self) <= _MOST_NODES:
            raise ValueError(f"a testbed has from 2 to {_MOST_NODES:,} nodes, not {len(self):,}")
        return self

    def __len__(self) -> int:
        return self.sites * self.nodes_per_site

    @property
    def site_names(self) -> list[str]:
        return [f"site-{number + 1}" for number in range(self.sites)]

    @property
    def parts(self) -> list[str]:
        return [CHAIN, PUBLISHER, *self.site_names]

    @property
    def listen(self) -> str:
        return LOOPBACK if self.hosts == LOOPBACK else "0.0.0.0"

    def nodes_at(self, site: str) -> dict[str, int]:
        """Each node's name, and its index in the whole testbed."""
        first = self.site_names.index(site) * self.nodes_per_site
        return {f"{site}-node-{number + 1}": first + number for number in range(self.nodes_per_site)}

    def host(self, part: str) -> str:
        return self.hosts.replace("{}", part)

    def port(self, part: str, service: str) -> int:
        """A node is a service of its site."""
        usual = USUAL_PORTS.get(service) or _FIRST_NODE_PORT + self.nodes_at(part)[service] % self.nodes_per_site
        return self.ports.get(f"{part} {service}", usual)

    def url(self, part: str, service: str) -> str:
        return f"http://{self.host(part)}:{self.port(part, service)}"

    def on_free_ports(self, api: int | None) -> StandingPlan:
        """For one machine. Ports stay what they were if they can, so that a client outlasts a restart."""
        services = [f"{CHAIN} rpc", *(f"{part} {each}" for part in self.parts[1:] for each in ("swarm", "ipfs"))]
        services += [f"{site} {node}" for site in self.site_names for node in self.nodes_at(site)]
        with ExitStack() as held:

            def take(port: int) -> int | None:
                try:
                    return int(held.enter_context(socket.create_server((LOOPBACK, port))).getsockname()[1])
                except OSError:
                    return None

            api = self.port(PUBLISHER, "api") if api is None else api
            if not (taken := take(api)):
                raise InputError(f"the API cannot listen on port {api}; choose another with --port")
            ports = {each: take(self.ports.get(each, 0)) or take(0) for each in services}
        return StandingPlan.from_user(
            {**self.model_dump(), "ports": ports | {f"{PUBLISHER} api": taken}}, "the testbed"
        )
