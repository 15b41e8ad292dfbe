"""Statistics under masks."""

import numpy as np
import pandas as pd
import pytest

from bgfl.data.summed_statistics import HistogramSum, StatisticsSum, blank_of
from bgfl.protocol.circles import Sum, SumRequest, form_circles
from bgfl.protocol.errors import InputError
from bgfl.protocol.statistics import Question
from bgfl.protocol.tallies import Tally
from bgfl.publisher.asking import Asker
from tests.own_rows.test_statistics import DATA, plant, pooled, said
from tests.own_rows.test_tasks import add_sites

FRAMES = [plant(0, kind="lathe"), plant(1, heat=304, kind="Mill"), plant(2, rows=900, heat=302, kind="mill ")]


def summed(frames):
    own = [said(frame) for frame in frames]
    layout = StatisticsSum(blank := blank_of(own[0]), len(own), b"salt")
    opened = layout.read(sum(map(layout.written, own)))
    histograms = HistogramSum(blank, len(own), opened.grids)
    return opened, histograms.read(sum(map(histograms.written, own)), opened.statistics)


def test_a_sum_gives_what_open_answers_give():
    found, due = summed(FRAMES)[1], pooled(*FRAMES)[0]
    assert (found.rows, found.target) == (due.rows, due.target)
    assert {name.lower(): count for name, count in found.columns[1].categories.items()} == {"mill": 1300, "lathe": 400}
    ours, theirs = found.columns[0].spread, due.columns[0].spread
    assert (ours.mean, ours.deviation) == pytest.approx((theirs.mean, theirs.deviation))
    assert sum(ours.bins.values()) == sum(theirs.bins.values())


@pytest.mark.parametrize("heat", [27, 1e30])
def test_a_site_with_another_unit_does_not_set_the_mean(heat):
    opened, found = summed([*FRAMES[:2], plant(heat=heat)])
    assert opened.rough == ["heat"] and found.columns[0].spread.mean == pytest.approx(302, abs=4)


def test_a_column_that_one_site_lacks_gives_no_sum_of_the_others():
    opened, found = summed([*FRAMES[:2], FRAMES[2].drop(columns="heat")])
    assert opened.lacking == ["heat"] and [column.name for column in found.columns] == ["kind"]


def test_a_tally_holds_as_many_names_as_it_has_room_for_and_refuses_noise():
    tally, names = Tally(600, 20, b"salt"), {f"part {at}".encode(): at for at in range(600)}
    total = sum(tally.written(dict(list(names.items())[at::3])) for at in range(3))
    assert tally.read(total) == names
    assert tally.read(total + np.random.default_rng(0).integers(1 << 63, size=tally.lanes, dtype=np.uint64)) is None


def test_a_circle_has_three_to_five_whole_organisations():
    assert form_circles({"a": "x", "b": "x", "c": "y"}) == []
    assert sorted(map(len, form_circles({str(at): str(at) for at in range(8)}))) == [4, 4]


def test_the_publisher_sees_only_the_sum_of_a_whole_circle(trial):
    frames = [*FRAMES, plant(3)]
    add_sites(trial, frames, fields={at: {"open_updates": False} for at in range(4)})
    client, nodes = trial.members.client, sorted(node.address for node in trial.nodes)
    with pytest.raises(InputError, match="sum over three organisations"):
        client.stats("default", DATA, nodes[:2])

    found = client.stats("default", DATA)
    assert (found.rows, [each.rows for each in found.sums]) == ({}, [2100])
    assert found.pooled.columns[0].spread.mean == pytest.approx(pd.concat(frames).heat.mean(), abs=0.05)
    assert found.pooled.columns[0].spread.bins and found.pooled.columns[1].categories["lathe"] == 800

    asker, (_, roll_call, *sums) = Asker(client.signer, client.kubo, 20), client.reader.state.surveys.values()
    assert not any(b"lathe" in outline for outline in asker.answers(roll_call, nodes, 1 << 20).values())
    for share in (share for asked in sums for share in asker.answers(asked, nodes, 1 << 27).values()):
        assert np.frombuffer(share, "<u8").min() > 1 << 32  # unmasked, most lanes are zero

    fewer = SumRequest(roll_call=roll_call.number, blank=blank_of(found.pooled), sums=(Sum(circle=nodes[:3]),))
    asked = asker.ask(Question(dataset="default", data=DATA, request=client.kubo.add(fewer.to_bytes())), nodes[:3])
    assert {*asker.answers(asked, nodes[:3], 1 << 27).values()} == {
        "its dataset has been summed with other sites before"
    }

    trial.nodes[0].kill()
    earlier = client.stats("default", DATA, seconds=1)
    assert earlier.sums[0].is_earlier and earlier.pooled.rows == 2100
