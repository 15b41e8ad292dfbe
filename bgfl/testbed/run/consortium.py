"""A local consortium's members: one publisher, and node processes."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from bgfl.chain.client import Admission, Chain
from bgfl.chain.connection import Connection
from bgfl.chain.state import Role
from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.identity import Identity
from bgfl.node.parts import NodeParts
from bgfl.node.site import Site
from bgfl.protocol.errors import UnavailableError
from bgfl.services.processes import Service
from bgfl.testbed.nodes import NodeProcess

log = logging.getLogger(__name__)

_MOST_RESTARTS = 5


@dataclass(frozen=True)
class NodePlan:
    """`site` holds the fields of a `Site`, other than its folder and its IPFS."""

    site: dict[str, Any]
    parts: NodeParts = field(default_factory=NodeParts)
    identity: Identity = field(default_factory=Identity)


class Members:
    """Nodes are dealt out in order to the sites, each of which has one of `ipfs`. The publisher is at the first."""

    def __init__(
        self, connection: Connection, ipfs: Sequence[str], admin: Identity, folder: Path, logs: Path | None = None
    ) -> None:
        self.admin, self.publisher = Chain(connection, admin), Chain(connection, Identity())
        self.kubo = KuboClient(ipfs[0])
        self.nodes: list[NodeProcess] = []
        self._ipfs, self._folder, self._logs = ipfs, folder, logs or folder
        self._restarts: Counter[int] = Counter()
        self.admin.admit([_admission(self.publisher.identity, Role.PUBLISHER, "publisher")])

    def add_nodes(self, plans: Sequence[NodePlan]) -> list[NodeProcess]:
        """Admits and starts them."""
        nodes, threads = [], max(1, (os.cpu_count() or 1) // len(plans))
        for index, plan in enumerate(plans):
            name = node_name(len(self.nodes) + index + 1, len(plans))
            site = Site(folder=self._folder / name, ipfs=self._ipfs[index * len(self._ipfs) // len(plans)], **plan.site)
            log_file = self._logs / f"{name}.log"
            nodes.append(NodeProcess(name, plan.identity, site, self.admin.connection, log_file, plan.parts, threads))
        self.admin.admit([_admission(node.identity, Role.NODE, node.name) for node in nodes])
        self.nodes += nodes
        for node in nodes:
            node.start()
        return nodes

    def revive(self, services: Sequence[Service] = ()) -> None:
        """Starts again whatever has died, unless it keeps dying."""
        processes: list[Service | NodeProcess] = [*services, *self.nodes]
        for process in (each for each in processes if not each.running):
            name = process.name if isinstance(process, NodeProcess) else type(process).__name__
            self._restarts[id(process)] += 1
            if self._restarts[id(process)] > _MOST_RESTARTS:
                raise UnavailableError(f"{name} has died {_MOST_RESTARTS + 1} times; see the logs in {self._logs}")
            log.warning("%s has died, and is being started again", name)
            process.start()

    def wait_until(self, is_met: Callable[[], object], services: Sequence[Service] = ()) -> None:
        """Follows the chain, and meanwhile keeps every process alive."""
        self.publisher.reader.follow_until(is_met, each_time=lambda: self.revive(services))

    def stop(self) -> None:
        for node in self.nodes:
            node.kill()
        for node in self.nodes:
            node.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def node_name(number: int, nodes: int) -> str:
    return f"node-{number:0{max(2, len(str(nodes)))}}"


def _admission(identity: Identity, role: Role, name: str) -> Admission:
    return Admission(identity.address, role, identity.encryption_key, name)
