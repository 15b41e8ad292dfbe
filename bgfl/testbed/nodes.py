"""A testbed's nodes, each a daemon in a process of its own."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bgfl.chain.connection import Connection
from bgfl.keys.identity import Identity
from bgfl.node.daemon import Node
from bgfl.node.parts import NodeParts
from bgfl.node.site import Site
from bgfl.services.supervising import Supervisor
from bgfl.testbed.forking import Fork
from bgfl.testbed.traffic import FileMeter


@dataclass(frozen=True)
class NodePlan:
    """`site` holds the fields of a `Site`, other than its folder and its IPFS."""

    site: dict[str, Any]
    parts: NodeParts = field(default_factory=NodeParts)
    identity: Identity = field(default_factory=Identity)


@dataclass
class NodeProcess:
    """It can be killed and started again, and then resumes from the chain and its folder."""

    name: str
    identity: Identity
    site: Site
    connection: Connection
    log: Path
    parts: NodeParts = field(default_factory=NodeParts)
    threads: int = 1
    _process: Fork | None = None

    @property
    def address(self) -> str:
        return self.identity.address

    @property
    def traffic(self) -> Path:
        return self.site.folder / "traffic"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def start(self) -> None:
        self.stop()
        self.site.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._process = Fork(self.name, replace(self, _process=None)._serve, self.log, self.threads)

    def kill(self) -> None:
        """Does not wait. A node has nothing to save first."""
        if self._process is not None:
            self._process.kill()

    def stop(self) -> None:
        if self._process is not None:
            self._process.stop()
            self._process = None

    def _serve(self) -> None:
        Node(self.site, self.connection, self.identity, replace(self.parts, meter=FileMeter(self.traffic))).run()


def start_nodes(
    supervisor: Supervisor,
    plans: Mapping[str, NodePlan],
    connection: Connection,
    ipfs: Sequence[str],
    folder: Path,
    log_of: Callable[[str], Path],
    on_machine: int,
) -> list[NodeProcess]:
    """`plans` are by name, and are dealt out in order to the Kubos at `ipfs`. `on_machine` nodes share the cores."""
    nodes, threads = [], max(1, (os.cpu_count() or 1) // on_machine)
    for index, (name, plan) in enumerate(plans.items()):
        site = Site(folder=folder / name, ipfs=ipfs[index * len(ipfs) // len(plans)], **plan.site)
        nodes.append(NodeProcess(name, plan.identity, site, connection, log_of(name), plan.parts, threads))
        supervisor.start(name, nodes[-1])
    return nodes
