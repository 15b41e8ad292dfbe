"""Admitting and revoking members: on the chain, and in the private IPFS swarm that the connection file describes."""

from collections.abc import Sequence

from bgfl.chain.client import Admission, Chain
from bgfl.chain.connection import Connection, Invitation
from bgfl.chain.state import Consortium, Member, Role
from bgfl.keys.cards import Card
from bgfl.keys.derivation import derive
from bgfl.keys.identity import Identity, seal_key
from bgfl.protocol.envelope import TaskKey
from bgfl.protocol.errors import InputError


def admit(
    admin: Chain, cards: Sequence[Card], roles: Role, funds: int | None = None, organisation: str | None = None
) -> Connection:
    """The connection with these members in it. `funds` is in wei; a chain that charges for gas needs it stated.

    With no `organisation`, a member keeps the one that it has, and a newcomer is one of its own.
    """
    check_admin(admin)
    connection, members = admin.connection, admin.reader.refresh().members
    _check_names(admin.reader.state, cards)
    if funds is None and any(card.address not in members for card in cards) and admin.rpc.number("eth_gasPrice"):
        raise InputError("this chain charges for gas; say with --funds how many of its coins each member gets, or 0")
    due = {}
    for card in cards:
        now, signed_key = members.get(card.address, Member("", "", Role(0))), bytes.fromhex(card.signed_encryption_key)
        belongs_to = now.organisation if organisation is None else organisation
        if funds or (now.roles, now.organisation) != (roles, belongs_to) or (signed_key and not now.encryption_key):
            due[card.address] = Admission(card.address, roles, signed_key, card.name, belongs_to)
    admin.admit(list(due.values()), funds or 0)
    key = TaskKey(founders_swarm_key(connection, admin.identity))
    invited = {
        card.address: Invitation(key=seal_key(key, bytes.fromhex(card.encryption_key)).hex(), peer=card.peer)
        for card in cards
    }
    return connection.model_copy(update={"swarm": connection.swarm | invited})


def revoke(admin: Chain, member: Member) -> Connection:
    """The connection without this member."""
    check_admin(admin)
    if member.roles:
        admin.revoke(member.address)
    rest = {address: each for address, each in admin.connection.swarm.items() if address != member.address}
    return admin.connection.model_copy(update={"swarm": rest})


def find_member(consortium: Consortium, who: str) -> Member:
    """By address, or else by name."""
    members = sorted(consortium.members.values(), key=lambda member: not member.roles)
    found = [member for member in members if member.address.lower() == who.lower()]
    found += [member for member in members if member.name == who]
    if not found:
        raise InputError(f"no member has the name or address '{who}'; `bgfl consortium members` lists them")
    return found[0]


def founders_swarm_key(connection: Connection, admin: Identity) -> bytes:
    return derive(admin.secret, f"swarm key {connection.chain_id} {(connection.former or connection).consortium}")


def swarm_key(connection: Connection, member: Identity) -> bytes:
    if member.address not in connection.swarm:
        raise InputError(
            f"the connection file does not list {member.address}; "
            "send your card to the administrator, and use the file that they have after admitting it"
        )
    return member.open_key(bytes.fromhex(connection.swarm[member.address].key)).secret


def check_admin(chain: Chain) -> None:
    chain.reader.refresh()
    admin = str(chain.view("Consortium", "admin"))
    if admin.lower() != chain.identity.address.lower():
        raise InputError(f"only the administrator, {admin}, can do this, and the key is {chain.identity.address}")


def _check_names(consortium: Consortium, cards: Sequence[Card]) -> None:
    holders = {member.name: member.address for member in consortium.members.values() if member.roles}
    for card in cards:
        if holders.setdefault(card.name, card.address) != card.address:
            raise InputError(f"the name '{card.name}' belongs to {holders[card.name]}; ask for a card with another")
