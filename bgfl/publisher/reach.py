"""Refusing a task whose members could not reach each other, before anything is published."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from bgfl.chain.client import Chain
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.tunnels import peer_id
from bgfl.net.routes import is_loopback
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.publisher.publishing import invited_nodes

_DIAL_SECONDS = 10


def check_reach(chain: Chain, kubo: KuboClient, participants: Sequence[str]) -> None:
    """Only for real sites, which the connection file lists."""
    if not (connection := chain.connection).swarm:
        return
    invited = invited_nodes(chain, consortium := chain.reader.refresh(), participants)
    can_lead = connection.relay or is_loopback(urlsplit(connection.rpc).hostname or "")  # once it has started
    if invited and not can_lead and not any(consortium.members[node].endpoint for node in invited):
        raise InputError(
            "no invited node could lead, since none has an endpoint. Start one that has an open port, or have the "
            "founder run `bgfl consortium host`, whose relay lets sites with no open port lead"
        )
    closed = [node for node in invited if (place := connection.swarm.get(node)) and not place.address]
    if not connection.relay or not closed:
        return
    own = kubo.ask("id", options={"peerid-base": "base32"})["ID"]
    if own not in (peer_id(place.peer) for place in connection.swarm.values() if place.peer):
        raise InputError(
            f"sites with no open port could not fetch the task from IPFS at {kubo.url}, which is on no member's card. "
            "Use the one that `bgfl site` runs"
        )
    if not kubo.connect_all([connection.relay], _DIAL_SECONDS):
        raise UnavailableError(
            "sites with no open port could not fetch the task, since this site's IPFS cannot reach the relay. "
            "`bgfl doctor` says more"
        )
