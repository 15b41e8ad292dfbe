"""A local consortium's members: one publisher, and node processes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bgfl.chain.client import ADMISSION_FUNDS, Chain
from bgfl.chain.membership import admit
from bgfl.chain.state import Role
from bgfl.client.client import Client
from bgfl.keys.cards import Card
from bgfl.keys.identity import Identity
from bgfl.services.network import LocalNetwork
from bgfl.services.supervising import Supervisor
from bgfl.testbed.nodes import NodePlan, NodeProcess, start_nodes


class Members(Supervisor):
    """Nodes are dealt out in order to the network's sites. The publisher is at the first, and `client` is its own."""

    def __init__(self, network: LocalNetwork, folder: Path, logs: Path) -> None:
        super().__init__(give_up_to=logs)
        self.admin = Chain(network.connection, network.admin)
        self._ipfs, self._folder = [kubo.url for kubo in network.kubos], folder
        self._log_of = lambda name: logs / f"{name}.log"
        self.client = Client(network.connection, key=Identity(), ipfs=self._ipfs[0])
        self.kubo = self.client.kubo
        self.nodes: list[NodeProcess] = []
        for name, service in network.services.items():
            self.watch(name, service)
        admit(self.admin, [Card.of(self.client.identity, "publisher")], Role.PUBLISHER, ADMISSION_FUNDS)

    def add_nodes(self, plans: Sequence[NodePlan]) -> list[NodeProcess]:
        """Admits and starts them."""
        named = {node_name(number, len(plans)): plan for number, plan in enumerate(plans, len(self.nodes) + 1)}
        admit(self.admin, [Card.of(plan.identity, name) for name, plan in named.items()], Role.NODE, ADMISSION_FUNDS)
        nodes = start_nodes(self, named, self.admin.connection, self._ipfs, self._folder, self._log_of, len(plans))
        self.nodes += nodes
        return nodes

    def wait_until(self, is_met: Callable[[], object]) -> None:
        """Follows the chain, and meanwhile keeps every process alive."""
        self.client.reader.follow_until(is_met, self.revive)

    def stop(self) -> None:
        for node in self.nodes:
            node.kill()
        super().stop()


def node_name(number: int, nodes: int) -> str:
    return f"node-{number:0{max(2, len(str(nodes)))}}"
