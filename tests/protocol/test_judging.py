import hashlib
from functools import partial

import numpy as np
import pytest

from bgfl.keys.identity import Identity
from bgfl.protocol.envelope import Codec
from bgfl.protocol.ledger import Update
from bgfl.protocol.messages import Scope, SignedHeader, StepId, UpdateHeader
from bgfl.protocol.screening.judging import judge
from bgfl.protocol.screening.readings import Size, Solo, SoloReading
from bgfl.protocol.screening.rule import screen
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Manifest, TensorSpec
from bgfl.protocol.turn import Turn, TurnMember
from bgfl.protocol.verdicts import Verdict
from bgfl.protocol.weighting import discounted

HELPFUL, NEUTRAL, HARMFUL = Verdict.HELPFUL, Verdict.NEUTRAL, Verdict.HARMFUL
MANIFEST = Manifest(
    tensors={
        "weight": TensorSpec(role="parameter", dtype="float32", shape=(1,)),
        "mean": TensorSpec(role="buffer", dtype="float32", shape=(1,)),
    }
)
BASE, ROWS, CREDIT = 5, 100, 500_000
FULL = ROWS * 250_000


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()


def update(seat, value, lag):
    place = StepId(group=1, turn=2, step=0, base=BASE - lag)
    scope = Scope(chain=1, contract="0x0", task=1)
    header = UpdateHeader(scope=scope, seat=seat, place=place, codec=Codec.TENSORS, digest=digest(value))
    return Update(header=SignedHeader.by(Identity(), header), cid="bafybei" + "a" * 52)


def judged(values, *, authors=None, lag=0, **settings):
    """Seat 1 leads, and seat i sends the i-th value. A value above 50 ruins the model."""
    by_seat, probed = dict(enumerate(values, 1)), []
    members = {seat: TurnMember(f"0x{seat}", ROWS, CREDIT, False, 0, None) for seat in by_seat}
    turn = Turn(
        group=1, number=2, leader=1, base=BASE, opened=0, members=members, others_weight=0,
        previous_record=None, recent_records=(),
    )  # fmt: skip

    def load(seat):
        change = {"weight": np.float32([by_seat[seat]]), "mean": np.float32([3])}
        MANIFEST.check(change)
        return change

    def measure(probe):
        if isinstance(probe, Size):
            return probe.seat, 0
        if not isinstance(probe, Solo):
            return (1000 - len(probe.weights),)
        probed.append(probe.seat)
        return SoloReading(1000, 10**9 if by_seat[probe.seat] > 50 else 500, 0, 0, 0, 0)

    updates = [update(seat, value, lag) for seat, value in by_seat.items()]
    rulings = judge(
        TaskSettings().changed(settings),
        MANIFEST,
        turn,
        updates,
        authors or {},
        load,
        partial(screen, measure=measure, earlier={}),
    )
    return [(rulings[seat].verdict, rulings[seat].weight) for seat in by_seat], probed


def test_a_kept_update_weighs_its_rows_times_its_credit_squared():
    assert judged([1, 99]) == ([(HELPFUL, FULL), (HARMFUL, 0)], [1, 2])


@pytest.mark.parametrize("strategy", ["bgfl", "fedavg"])
@pytest.mark.parametrize(("value", "verdict"), [(float("nan"), HARMFUL), (float("inf"), HARMFUL), (0, NEUTRAL)])
def test_a_malformed_or_empty_update_is_left_out_unprobed_under_any_strategy(strategy, value, verdict):
    assert judged([value], strategy=strategy) == ([(verdict, 0)], [])


def test_a_copy_of_an_earlier_update_earns_nothing_but_its_author_is_judged():
    rulings, _ = judged([1, 2], authors={digest(1): 7, digest(2): 2})
    assert rulings == [(NEUTRAL, 0), (HELPFUL, FULL)]


def test_a_leader_that_copies_a_member_does_not_take_the_members_credit():
    assert judged([1, 1])[0] == [(NEUTRAL, 0), (HELPFUL, FULL)]


def test_members_that_send_one_update_twice_earn_nothing():
    assert judged([1, 2, 2])[0] == [(HELPFUL, FULL), (NEUTRAL, 0), (NEUTRAL, 0)]


def test_fedavg_keeps_everything_well_formed_by_rows():
    assert judged([99, 99], strategy="fedavg") == ([(HELPFUL, ROWS * 10**6)] * 2, [])


def test_a_late_update_counts_less():
    assert judged([1], lag=2, **{"step.decay": 0.5})[0] == [(HELPFUL, FULL // 4)]


def test_lateness_never_takes_a_weight_to_zero():
    assert discounted(10**12, 0.95, 10**9) == 1
    assert discounted(10**12, 1.0, 10**9) == 10**12
