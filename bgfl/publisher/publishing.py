"""Putting a task's files on IPFS and the task on the chain."""

from collections.abc import Sequence

from bgfl.chain.client import Chain, Offer
from bgfl.chain.clock import block_seconds
from bgfl.chain.state import Consortium, Model, Role
from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.identity import Identity, seal_key
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Codec, Payload, TaskKey, seal
from bgfl.protocol.errors import InputError
from bgfl.protocol.signatures import checksummed
from bgfl.protocol.task import Specification
from bgfl.publisher.drafting import Draft


def publish(chain: Chain, kubo: KuboClient, draft: Draft) -> int:
    """The task's number. The task is then open, and `seating.select_and_group` starts it."""
    consortium, key, start = chain.reader.refresh(), TaskKey.generate(), draft.start
    introduce(chain, consortium)
    keys = _sealed_keys(consortium, chain.identity, key, draft.settings.auditors)
    invited = invited_nodes(chain, consortium, draft.settings.selection.participants)
    specification = Specification(
        settings=draft.settings.changed({"selection.participants": invited}),
        data_schema=draft.schema,
        manifest=start.learner.manifest,
        frozen=kubo.add(seal(codecs.encode_exactly(start.frozen), key)) if start.frozen else None,
        code=None if start.code is None else start.code.decode(),
        keys=keys,
        screening_rule=draft.label.screening_rule,
    )
    initial, pace = codecs.encode_exactly(start.weights), block_seconds(chain.rpc)
    is_shared = draft.label.scored_by == "shared"
    score = start.learner.metrics(start.weights, draft.validation)[draft.label.metric] if is_shared else 0
    offer = Offer(
        specification=kubo.add(seal(Payload.of(Codec.JSON, specification.to_bytes()), None)),
        validation=kubo.add(seal(codecs.encode_exactly(draft.validation.to_tensors() if is_shared else {}), key)),
        initial=Model(kubo.add(seal(initial, key)), initial.digest),
        initial_score=draft.label.to_chain(score),
        readers=[address for address in keys if address != chain.identity.address],
        label=draft.label,
    )
    return chain.publish(offer, draft.requirements(pace), draft.rules(pace))


def introduce(chain: Chain, consortium: Consortium) -> None:
    """Later keys reach a publisher only through the key that it has shown on the chain."""
    address = chain.identity.address
    if not consortium.has_role(address, Role.PUBLISHER):
        raise InputError(f"{address} is not admitted as a publisher; ask the administrator")
    if not consortium.members[address].encryption_key:
        chain.announce(consortium.members[address].endpoint)


def invited_nodes(chain: Chain, consortium: Consortium, named: Sequence[str]) -> list[str]:
    """By default, those whom the publisher's own connection file lists, so that nobody can be slipped in later."""
    with chain.reader.changed:
        nodes = [member for member in consortium.members.values() if Role.NODE in member.roles]
    if not named:
        known, admin = chain.connection.swarm, chain.view("Consortium", "admin")
        return [node.address for node in nodes if node.address != admin and (not known or node.address in known)]
    invited: list[str] = []
    for name in named:
        found = [node.address for node in nodes if name.lower() == node.address.lower() or name in node.names]
        if not found:
            raise InputError(
                f"selection.participants: no node is '{name}' or belongs to it; see `bgfl consortium members`"
            )
        invited += found
    return list(dict.fromkeys(invited))


def _sealed_keys(consortium: Consortium, publisher: Identity, key: TaskKey, auditors: Sequence[str]) -> dict[str, str]:
    holders = {publisher.address: publisher.encryption_key}
    for auditor in map(checksummed, auditors):
        if auditor not in consortium.members or not consortium.members[auditor].roles:
            raise InputError(f"the auditor {auditor} is not a member of the consortium")
        if not consortium.members[auditor].encryption_key:
            raise InputError(f"the auditor {auditor} must be admitted again, with a new card from `bgfl keys card`")
        holders[auditor] = consortium.members[auditor].encryption_key
    return {address: seal_key(key, encryption_key).hex() for address, encryption_key in holders.items()}
