import numpy as np
import pytest

from bgfl.chain.state import Outcome
from bgfl.node.compression import MOST_SKIPS, Compressor
from bgfl.node.folder import TaskFolder
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Codec
from bgfl.protocol.messages import Scope
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Manifest, TensorSpec
from bgfl.testbed.faults.attacks import ATTACKS
from bgfl.testbed.run.summary import Bytes
from bgfl.testbed.traffic import total_traffic

PATIENT = {"step.quorum": 1, "step.silence": 60}
MANIFEST = Manifest(tensors={"w": TensorSpec(role="parameter", dtype="float32", shape=(4,))})


def compressor(folder, **settings):
    """Gives what the leader decodes, for a base whose values all equal `base`."""
    made = Compressor(TaskSettings(**settings), MANIFEST, TaskFolder(folder, Scope(chain=1, contract="0x", task=1)))

    def send(change, base=0):
        payload = made.encode({"w": np.full(4, base, np.float32)}, {"w": np.float32(change)})
        return codecs.load_tensors(payload.data)["w"] if payload.codec == Codec.TENSORS else decoded(payload)

    return send


def decoded(payload):
    return codecs.decode(MANIFEST, payload)["w"]


def test_what_top_k_leaves_out_is_sent_later_even_after_a_restart(tmp_path):
    assert compressor(tmp_path, compression_keep=0.25)([4, 3, 0, -1]).tolist() == [4, 0, 0, 0]
    send = compressor(tmp_path, compression_keep=0.25)
    assert send([1, 0, 0, -1]).tolist() == [0, 3, 0, 0]
    assert np.isnan(send([np.nan, 0, 0, 0])[0])
    assert send([0, 0, 0, 0]).tolist() == [0, 0, 0, -2]
    assert send([0, 0, 0, 0]).tolist() == [1, 0, 0, 0]


def test_a_small_change_is_skipped_and_carried_until_it_is_large(tmp_path):
    send = compressor(tmp_path, compression="skip", compression_skip=1)
    sent = [send([0.75, 0, 0, 0], base=step)[0] for step in range(7)]  # the model moves by 2 in each step
    assert sent == [0.75, 0, 0, 2.25, 0, 0, 2.25]


def test_no_node_skips_for_long(tmp_path):
    send = compressor(tmp_path, compression="skip")
    sent = [send([1, 0, 0, 0], base=1000 * step)[0] for step in range(MOST_SKIPS + 2)]
    assert sent == [1, *[0] * MOST_SKIPS, MOST_SKIPS + 1]


def test_without_compression_nothing_is_rounded_or_stored(tmp_path):
    assert compressor(tmp_path)([1, 1e-6, 0, 0]).tolist() == np.float32([1, 1e-6, 0, 0]).tolist()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("verify", ["full", "light"])
def test_compressed_groups_send_far_less_and_still_learn_and_screen(trial, verify):
    settings = {"groups.count": 2, "model.hidden": [256, 256], "training.learning_rate": 0.001, "verify": verify}
    task = trial.launch([None, None, None, ATTACKS["nan"]], PATIENT | settings | {"compression": "auto"})
    trial.finish()
    store, entries = trial.store(), []
    for submission in task.submissions[: task.head.submission]:
        assert submission.outcome == Outcome.ACCEPTED
        assert not submission.weight or store.get(submission.change).codec == Codec.PACKED
        entries += store.record(submission.record).entries
    assert {entry.ruling.reason[-17:] for entry in entries if entry.update.seat == 4} == {"non-finite values"}
    honest = [len(store.get(entry.update.cid).data) for entry in entries if entry.update.seat != 4]
    assert max(honest) < store.specification.manifest.moving_bytes / 30
    first_group = Bytes.of(total_traffic(node.traffic for node in trial.nodes[:2])).uplink
    assert first_group < 2 * task.groups[1].versions * store.specification.manifest.moving_bytes / 10
    assert task.score_of(task.best) > 0.7
    assert trial.audit().passed


def test_a_skip_is_not_an_absence_and_costs_no_credit(trial):
    task = trial.launch(3, PATIENT | {"compression": "skip", "compression_skip": 1e6, "stop.rounds": 4})
    trial.finish()
    skipped = task.submissions[1]
    assert [judgement.word for judgement in skipped.judgements] == ["neutral"] * 3
    assert all(
        len(trial.store().get(each.update.cid).data) < 100 for each in trial.store().record(skipped.record).entries
    )
    assert {seat: member.credit for seat, member in task.turns[1, 3].members.items() if not member.away} == {
        seat: member.credit for seat, member in skipped.turn.members.items()
    }
    assert task.head.number >= 1
    assert trial.audit().passed
