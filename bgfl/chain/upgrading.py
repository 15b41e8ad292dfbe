"""Moving a consortium from the contracts of format 1 to today's, on the same chain."""

from collections.abc import Callable

from bgfl.chain.client import Admission, Chain
from bgfl.chain.connection import Connection, FormerContracts
from bgfl.chain.deploy import deploy
from bgfl.chain.format1.contracts import signatures
from bgfl.chain.membership import check_admin
from bgfl.chain.reputation import earned_credits
from bgfl.chain.sender import Sender
from bgfl.keys.identity import Identity
from bgfl.protocol.base import FORMAT
from bgfl.protocol.errors import InputError, UnavailableError

_REVOKING_GAS = 200_000


def upgrade(old: Connection, admin: Identity, save: Callable[[Connection], None]) -> Connection:
    """Until `save` has the new connection, the old one holds, and an upgrade that was interrupted can be run again."""
    if old.format == FORMAT:
        raise InputError(f"the consortium has format {FORMAT} already")
    before = Chain(old, admin)
    check_admin(before)
    state, tasks = before.reader.state, len(before.reader.state.tasks)
    if state.members and not any(member.roles for member in state.members.values()):
        raise InputError("these contracts have no members left, so they were upgraded before; use the newer file")
    deployed = deploy(old.rpc, admin, old.certificate, earlier_tasks=tasks)
    if len(before.reader.refresh().tasks) != tasks:
        raise UnavailableError("a task was published during the upgrade, which has changed nothing; run it again")
    last, contracts = before.reader.block, {"consortium", "release", "aggregation"}
    former = FormerContracts(
        **old.model_dump(include={*contracts, "first_block"}),
        last_block=last,
        tasks=tasks,
        retired=int(before.rpc.block(last)["timestamp"], 16),
    )
    changes = deployed.model_dump(include={*contracts, "format"}) | {"first_block": last + 1, "former": former}
    after = Chain(old.model_copy(update=changes), admin)
    members = [member for member in state.members.values() if member.roles]
    after.admit([Admission(member.address, member.roles, b"", member.name) for member in members], funds=0)
    for address in state.members:
        for publisher, credits in earned_credits(state, address).items():
            after.carry(address, publisher, credits)
    save(after.connection)
    # Nodes of the earlier release would otherwise go on with tasks that nobody reads.
    sender = Sender(before.rpc, old.chain_id, admin)
    for member in members:
        sender.send(old.consortium, signatures()["revoke"].encode(member.address), _REVOKING_GAS)
    return after.connection
