"""The testbed's chain, with its contracts deployed and everybody admitted."""

from pathlib import Path

from bgfl.chain.client import Chain
from bgfl.chain.connection import Connection
from bgfl.chain.deploy import deploy
from bgfl.chain.membership import admit
from bgfl.chain.state import Role
from bgfl.keys.cards import Card
from bgfl.protocol.base import Record
from bgfl.services.gateway import LocalChain
from bgfl.services.supervising import Supervisor
from bgfl.testbed.standing.keys import Secrets
from bgfl.testbed.standing.plan import CHAIN, PUBLISHER, StandingPlan


class Founding(Record):
    """What the other parts need to know. None of it is secret."""

    connection: Connection
    publisher: str


def start_chain(supervisor: Supervisor, plan: StandingPlan, folder: Path, secrets: Secrets) -> Founding:
    """Does only what the chain shows is still to do, so it may be interrupted anywhere."""
    admin, publisher = secrets.identity(CHAIN), secrets.identity(PUBLISHER)
    chain = LocalChain(folder / "chain", admin.address, plan.listen, plan.port(CHAIN, "rpc"), private_network=True)
    supervisor.start("the chain", chain)
    nodes = [
        Card.of(secrets.identity(site, node), node, None if at else plan.host(site), plan.port(site, "swarm"))
        for site in plan.site_names
        for at, node in enumerate(plan.nodes_at(site))  # a site's Kubo goes by its first node's key
    ]
    publishers = [Card.of(publisher, PUBLISHER, plan.host(PUBLISHER), plan.port(PUBLISHER, "swarm"))]
    connection = deploy(chain.url, admin, founding=True)
    for cards, role in ((publishers, Role.PUBLISHER), (nodes, Role.NODE)):
        connection = admit(Chain(connection, admin), cards, role)
    connection = connection.model_copy(update={"rpc": plan.url(CHAIN, "rpc")})
    return Founding(connection=connection, publisher=publisher.address)
