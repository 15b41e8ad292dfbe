"""The testbed's chain, with its contracts deployed and everybody admitted."""

from pathlib import Path

from bgfl.chain.client import Chain
from bgfl.chain.connection import Connection
from bgfl.chain.deploy import deploy
from bgfl.chain.membership import admit
from bgfl.chain.state import Role
from bgfl.chain.upgrading import upgrade
from bgfl.keys.cards import Card
from bgfl.local.places import CONNECTION
from bgfl.protocol.base import FORMAT, Record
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
    saved = folder / CONNECTION  # the first contracts can be found without it, and those of an upgrade cannot
    founder = None if saved.exists() else admin.address
    chain = LocalChain(folder / "chain", founder, plan.listen, plan.port(CHAIN, "rpc"), private_network=True)
    supervisor.start("the chain", chain)
    if saved.exists():
        connection = Connection.load(saved).model_copy(update={"rpc": chain.url})
    elif (connection := deploy(chain.url, admin, founding=True)).format != FORMAT:
        connection = upgrade(connection, admin, lambda upgraded: upgraded.save(saved))
    else:
        connection.save(saved)
    card = Card.of(publisher, PUBLISHER, plan.host(PUBLISHER), plan.port(PUBLISHER, "swarm"))
    admitting = Chain(connection, admin)
    admitting.connection = admit(admitting, [card], Role.PUBLISHER)
    for site in plan.site_names:
        cards = [
            Card.of(secrets.identity(site, node), node, None if at else plan.host(site), plan.port(site, "swarm"))
            for at, node in enumerate(plan.nodes_at(site))  # a site's Kubo goes by its first node's key
        ]
        admitting.connection = connection = admit(admitting, cards, Role.NODE, organisation=site)
    connection = connection.model_copy(update={"rpc": plan.url(CHAIN, "rpc")})
    return Founding(connection=connection, publisher=publisher.address)
