"""Who gets a task's key, and who stops getting it."""

import hashlib

import pytest

from bgfl.chain import moving
from bgfl.chain.client import Admission, Chain
from bgfl.chain.connection import Invitation
from bgfl.chain.state import Role
from bgfl.keys.identity import Identity, proven_encryption_key
from bgfl.keys.keyring import KeyRing, MissingKeyError, Rekeying, new_bundle
from bgfl.protocol.envelope import Codec, Payload, TaskKey, seal
from bgfl.protocol.errors import InputError
from tests.system.test_task_life import PATIENT

FIRST = TaskKey(bytes(32))
A, B, LEAVER = (Identity(bytes([number]) * 32) for number in (1, 2, 3))
HOLDERS = A.encryption_key, B.encryption_key


def rings(*bundles, first=FIRST):
    epochs = [[], [Rekeying(bundle, HOLDERS) for bundle in bundles]]
    return [KeyRing({0: first}, epochs, holder) for holder in (A, B, LEAVER)]


def test_those_who_stay_get_one_new_key_and_the_leaver_none():
    a, b, leaver = rings(new_bundle(1, HOLDERS), new_bundle(1, HOLDERS))
    assert a.current == b.current != FIRST and not leaver.is_current
    with pytest.raises(MissingKeyError):
        leaver.with_id(a.current.id)
    assert KeyRing.from_bytes(a.to_bytes()).with_id(a.current.id) == a.current


@pytest.mark.parametrize(
    "spoil",
    [
        lambda good: good[:-32] + bytes(32),
        lambda good: good[:-1],
        lambda good: b"",
        lambda good: bytes(len(good)),
        lambda good: new_bundle(2, HOLDERS),
        lambda good: new_bundle(1, (*HOLDERS, LEAVER.encryption_key)),
    ],
    ids=["one is shut out", "short", "empty", "zeros", "another epoch's", "the leaver is let in"],
)
def test_a_bundle_that_does_not_serve_all_alike_counts_for_nobody(spoil):
    good = new_bundle(1, HOLDERS)
    assert not any(ring.is_current for ring in rings(spoil(good)))
    assert {ring.current for ring in rings(spoil(good), good)[:2]} == {rings(good)[0].current}


def test_a_bundles_maker_learns_nothing_without_the_first_key():
    bundle = new_bundle(1, HOLDERS)
    assert rings(bundle)[0].current != rings(bundle, first=TaskKey.generate())[0].current


def test_only_a_usable_key_that_its_account_signed_is_believed():
    unusable = bytes(32) + bytes.fromhex(A.sign("encryption key", bytes(32)))
    offered = [A.signed_encryption_key, B.signed_encryption_key, A.encryption_key, unusable, b""]
    assert [proven_encryption_key(A.address, each) for each in offered] == [A.encryption_key, b"", b"", b"", b""]


def test_an_envelope_confirms_no_guess_without_the_key():
    payload = Payload.of(Codec.JSON, b"a guess")
    one, other = (bytes(seal(payload, key)) for key in (FIRST, TaskKey.generate()))
    assert payload.digest == hashlib.sha256(b"a guess").hexdigest()
    assert not any(one[at : at + 8] in other for at in range(6, len(one) - 8))


def test_the_publisher_chooses_who_gets_the_key(trial):
    nodes = trial.add_nodes(3, {"stop.rounds": 1})
    trial.members.admin.admit([Admission(nodes[0].address, Role.NODE, A.signed_encryption_key, nodes[0].name)])
    task = trial.start_task({"selection.participants": [nodes[0].name, nodes[1].address.lower()]})
    assert task.sealed_keys.keys() == {nodes[0].address, nodes[1].address} and nodes[2].address in task.claims
    assert nodes[0].identity.open_key(task.sealed_keys[nodes[0].address]) == trial.key, "not the administrator's key"
    trial.finish()
    with pytest.raises(InputError, match="no node is 'nobody'"):
        trial.start_task({"selection.participants": ["nobody"]})

    listed = {node.address: Invitation(key="00") for node in nodes[1:]}
    trial.chain.connection = trial.chain.connection.model_copy(update={"swarm": listed})
    assert trial.start_task().sealed_keys.keys() == listed.keys(), "by default, those in the connection file"


@pytest.mark.parametrize("way", ["revoked", "leaves"])
def test_one_who_has_gone_reads_nothing_that_is_made_later(trial, tmp_path, way):
    task = trial.launch(4, PATIENT | {"stop.rounds": 100_000})
    trial.wait(lambda: task.head.number >= 2)
    gone = trial.nodes[3].identity
    if way == "revoked":
        trial.members.admin.revoke(gone.address)
    else:
        moving.leave(own := Chain(trial.network.connection, gone), own.reader.refresh().task(task.number))
    trial.wait(lambda: not task.seats[4].group)
    later = task.head.number + 1
    trial.wait(lambda: task.head.number > later)
    trial.chain.cancel(task.number)
    client = trial.client_of(gone)
    with pytest.raises(MissingKeyError):
        client.store(client.reader.refresh().task(task.number)).model(*task.versions[later].model)
    with pytest.raises(InputError, match="made after this member left"):
        client.export(task.number, tmp_path / "later", later)
    client.export(task.number, tmp_path / "earlier", 1)
    trial.members.client.export(task.number, tmp_path / "publisher's", later)
    assert trial.audit().passed
