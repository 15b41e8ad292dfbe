"""Putting a task's files on IPFS and the task on the chain."""

from bgfl.chain.client import Chain
from bgfl.chain.clock import block_seconds
from bgfl.chain.state import Model, Role
from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.identity import seal_key
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Codec, Payload, TaskKey, seal
from bgfl.protocol.errors import InputError
from bgfl.protocol.screening import rule
from bgfl.protocol.signatures import checksummed
from bgfl.protocol.task import Specification
from bgfl.publisher.drafting import Draft


def publish(chain: Chain, kubo: KuboClient, draft: Draft) -> tuple[int, TaskKey]:
    """The task's number and key. The task is then open, and `seating.select_and_group` starts it."""
    key, start = TaskKey.generate(), draft.start
    keys = _sealed_keys(chain, key, draft.settings.auditors)
    specification = Specification(
        settings=draft.settings,
        data_schema=draft.schema,
        manifest=start.learner.manifest,
        frozen=kubo.add(seal(codecs.encode_exactly(start.frozen), key)) if start.frozen else None,
        code=None if start.code is None else start.code.decode(),
        keys=keys,
        screening_rule=rule.RULE,
    )
    initial, pace = codecs.encode_exactly(start.weights), block_seconds(chain.rpc)
    number = chain.publish(
        kubo.add(seal(Payload.of(Codec.JSON, specification.to_bytes()), None)),
        kubo.add(seal(codecs.encode_exactly(draft.validation.to_tensors()), key)),
        Model(kubo.add(seal(initial, key)), initial.digest),
        draft.label,
        draft.requirements(pace),
        draft.rules(pace),
    )
    return number, key


def _sealed_keys(chain: Chain, key: TaskKey, auditors: tuple[str, ...]) -> dict[str, str]:
    consortium, publisher = chain.reader.refresh(), chain.identity
    if not consortium.has_role(publisher.address, Role.PUBLISHER):
        raise InputError(f"{publisher.address} is not admitted as a publisher; ask the administrator")
    holders = {publisher.address: publisher.encryption_key}
    for auditor in map(checksummed, auditors):
        if auditor not in consortium.members or not consortium.members[auditor].roles:
            raise InputError(f"the auditor {auditor} is not a member of the consortium")
        holders[auditor] = consortium.members[auditor].encryption_key
    return {address: seal_key(key, encryption_key).hex() for address, encryption_key in holders.items()}
