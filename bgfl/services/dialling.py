"""Connecting a site's Kubo to the other sites': directly where it can, and else through the relay."""

from bgfl.chain.connection import Connection
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.tunnels import Tunnels, peer_id

_TUNNEL_SECONDS = 6
"""A handshake through the relay takes several round trips of twice the length."""


def dial_sites(kubo: KuboClient, connection: Connection, account: str) -> set[str]:
    """The accounts whose Kubos are now connected to this one, which is `account`'s."""
    others = {member: each for member, each in connection.swarm.items() if each.peer and member != account}
    direct = {each.address: member for member, each in others.items() if each.address}
    answered = kubo.connect_all([*direct, *filter(None, [connection.relay])])
    reached = {direct[address] for address in answered & direct.keys()}
    if connection.relay and connection.relay in answered:
        tunnels, own = Tunnels(kubo), connection.swarm.get(account)
        # Where only this site has an address, it is for the other to dial.
        wanted = [member for member in others.keys() - reached if others[member].address or not (own and own.address)]
        ways = {
            f"/ip4/127.0.0.1/tcp/{tunnels.entrance(member, 'swarm', connection.relay)}"
            f"/p2p/{peer_id(str(others[member].peer))}": member
            for member in wanted
        }
        reached |= {ways[way] for way in kubo.connect_all([*ways], _TUNNEL_SECONDS)}
    return reached
