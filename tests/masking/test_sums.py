"""The arithmetic of masked sums, and finding who spoilt one."""

import numpy as np
import pytest

from bgfl.protocol.masking.messages import Standing
from bgfl.protocol.masking.pads import add_pads, sign_of
from bgfl.protocol.masking.readouts import wrap
from bgfl.protocol.masking.share import Share, pad_readouts
from bgfl.protocol.merging import average
from bgfl.protocol.screening import masked
from bgfl.protocol.verdicts import Verdict
from bgfl.testbed.faults.attacks import DisguisedShare
from bgfl.verify.faults import FaultError
from tests.masking.group import MANIFEST, Group, tensors


def changed(record, **fields):
    return record.model_copy(update=fields)


def rulings(step):
    return {entry.update.seat: entry.ruling for entry in step.entries}


@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1, 1e6, 1e30])
def test_the_sum_is_the_open_average_up_to_rounding_and_replays_bit_for_bit(scale):
    group = Group([tensors(seat, scale * seat) for seat in range(1, 6)], rows=[10, 1000, 333, 2**31, 7])
    step, change = group.aggregate()
    exact = average(MANIFEST, step.weights, group.changes.__getitem__)
    assert list(step.weights) == [1, 2, 3, 4, 5]
    norm = np.linalg.norm(exact["weight"].astype(float))
    assert np.abs(change["weight"] - exact["weight"]).max() < norm * 2**-19
    assert abs(change["bias"] - exact["bias"]) < norm * 2**-19
    np.testing.assert_allclose(change["variance"], exact["variance"], rtol=1e-4)
    assert change["batches"] == exact["batches"] and (change["mask"] == group.base["mask"]).all()
    again, replayed = group.aggregate(step)
    assert again == step and all(replayed[name].tobytes() == change[name].tobytes() for name in change)


def test_updates_that_are_all_in_one_value_do_not_wrap():
    spike = tensors(0, 0)
    spike["weight"][3, 3] = np.nextafter(np.float32(1024), np.float32(0))
    _, change = Group([spike] * 20, rows=[2**20 - 1] * 20).aggregate()
    np.testing.assert_allclose(change["weight"], spike["weight"], rtol=1e-6)


def test_an_update_that_would_cost_the_others_their_digits_is_left_out_by_name():
    group = Group([tensors(1), tensors(2), tensors(3), tensors(4, 1e9), tensors(5, np.nan), tensors(6, 0)])
    step, _ = group.aggregate()
    assert list(step.weights) == [1, 2, 3]
    reasons = [rulings(step)[seat].reason for seat in (4, 5, 6)]
    assert reasons == ["is over a thousand times the usual size", "has non-finite values", "changes nothing"]


class WrongMask(Share):
    """Uses a pad of its own making for seat 1, and stands by it."""

    def _masked(self, term):
        self._seeds[1] = bytes(32)
        return super()._masked(term)


class WrongSeed(Share):
    def _open(self, prompt):
        return self._answer(secrets=dict.fromkeys(super()._open(prompt).secrets, "00" * 32))


class Framer(Share):
    """Adds a pad of garbage, and accounts for it as part of the one that it shares with seat 1."""

    def _masked(self, term):
        add_pads((masked := super()._masked(term)).parts, [(sign_of(self.seat, 1), bytes(32))])
        return masked

    def _account(self, prompt):
        index = prompt.mismatches[self.seat]
        super()._account(prompt)
        garbage = pad_readouts(self._ring, self._readouts, bytes(32))[index]
        self._pads[1] = wrap(self._pads[1] + garbage, self._readouts.bits[index])
        return self._answer(pads=self._pads)


class WrongBuffer(Share):
    def _masked(self, term):
        (masked := super()._masked(term)).parts[1][:1] += 1
        return masked


@pytest.mark.parametrize("liar", [DisguisedShare, WrongMask, WrongSeed, Framer, WrongBuffer])
def test_a_false_readout_or_a_wrong_mask_is_pinned_on_the_liar_alone(liar):
    group = Group([tensors(seat) for seat in range(4)], kinds={3: liar})
    step, change = group.aggregate()
    assert change is None
    assert rulings(step) == {1: masked.LOST, 2: masked.LOST, 3: masked.LIED, 4: masked.LOST}
    assert [seat for seat, each in step.exchange.standing.items() if each != Standing()] == [3]
    assert group.aggregate(step)[0] == step


def test_a_liar_that_will_not_prove_its_pad_is_shown_up_by_the_other_end():
    step, _ = Group([tensors(seat) for seat in range(4)], kinds={3: Framer}, silent={3: "prove"}).aggregate()
    assert [seat for seat, ruling in rulings(step).items() if ruling.verdict == Verdict.HARMFUL] == [3]


class Understater(Share):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.offer = changed(self.offer, sizes=(self.offer.sizes[0] - 500, self.offer.sizes[1]))


class Chatterer(Share):
    def _read(self, prompt):
        return changed(super()._read(prompt), pads={1: 1})


@pytest.mark.parametrize(("kind", "ruling"), [(Understater, masked.UNDERSTATED), (Chatterer, masked.SILENT)])
def test_a_member_that_understates_its_size_or_pads_its_answer_is_left_out_of_the_sum(kind, ruling):
    step, _ = Group([tensors(1), tensors(2), tensors(3), tensors(4, 32)], kinds={4: kind}).aggregate()
    assert list(step.weights) == [1, 2, 3] and rulings(step)[4] == ruling


@pytest.mark.parametrize("phase", ["mask", "read", "agree", "open"])
def test_a_member_that_dies_is_left_out_or_costs_one_sum_but_nobody_credit(phase):
    group = Group([tensors(seat) for seat in range(4)], silent={2: phase})
    step, change = group.aggregate()
    assert all(ruling.verdict != Verdict.HARMFUL for ruling in rulings(step).values())
    if phase in ("mask", "read"):
        exact = average(MANIFEST, dict.fromkeys((1, 3, 4), 1), group.changes.__getitem__)
        np.testing.assert_allclose(change["weight"], exact["weight"], atol=1e-4)
    else:
        assert change is None and step.exchange.standing[2].turns_out == 1


def test_a_record_whose_exchange_was_altered_is_refused():
    group = Group([tensors(seat) for seat in range(4)])
    step, _ = group.aggregate()
    uploads, readouts, *rest = step.exchange.replies
    swapped = changed(uploads[0], upload=uploads[1].upload), *uploads[1:]
    for fields in (
        {"replies": (swapped, readouts, *rest)},
        {"replies": (uploads, readouts[1:], *rest)},
        {"replies": (uploads, readouts, *rest, ())},
        {"standing": step.exchange.standing | {2: Standing(has_lied=True)}},
    ):
        with pytest.raises(FaultError):
            group.aggregate(changed(step, exchange=changed(step.exchange, **fields)))
