"""One of the testbed's sites: a Kubo, and nodes that each have their own key and rows."""

from collections.abc import Callable
from pathlib import Path

from bgfl.node.site import Dataset
from bgfl.protocol.trust import CodeTrust
from bgfl.services.site_kubo import SiteKubo
from bgfl.services.supervising import Supervisor
from bgfl.testbed.layout import lay_out
from bgfl.testbed.nodes import NodePlan, start_nodes
from bgfl.testbed.standing.datasets import held_by, stock_site_with_demo
from bgfl.testbed.standing.founding import Founding
from bgfl.testbed.standing.keys import Secrets
from bgfl.testbed.standing.plan import StandingPlan


def start_site(
    supervisor: Supervisor,
    plan: StandingPlan,
    name: str,
    folder: Path,
    secrets: Secrets,
    founding: Founding,
    log_of: Callable[[str], Path],
) -> None:
    nodes, spots, publishers = plan.nodes_at(name), lay_out(len(plan), plan.sites, 0), (founding.publisher,)
    stock_site_with_demo(plan, name, folder)
    kubo = SiteKubo(
        folder / "ipfs",
        secrets.identity(name, next(iter(nodes))),
        lambda: founding.connection,
        api_port=plan.port(name, "ipfs"),
        swarm_host=plan.listen,
        swarm_port=plan.port(name, "swarm"),
    )
    supervisor.start(f"{name}'s IPFS", kubo)
    connection = founding.connection.model_copy(update={"swarm": {}})  # the Kubo does its own dialling
    plans = {}
    for node, index in nodes.items():
        site = {
            "host": plan.listen,
            "port": plan.port(name, node),
            "endpoint": plan.url(name, node),
            "datasets": {
                each: Dataset(path=at, publishers=publishers, open_updates=True)
                for each, at in held_by(folder, node).items()
            },
            "trust": CodeTrust(publishers=publishers),  # whoever runs the testbed is also its publisher
            **spots[index]._asdict(),
        }
        plans[node] = NodePlan(site, identity=secrets.identity(name, node))
    start_nodes(supervisor, plans, connection, [kubo.url], folder, log_of, len(plan))
