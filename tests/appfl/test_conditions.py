import time
from types import SimpleNamespace

import numpy as np
import pytest

from bgfl.protocol.errors import InputError
from bgfl.testbed.faults.conditions import Conditions, Line, Paced
from bgfl.testbed.nodes import NodePlan
from tests.harness import bgfl, bgfl_json, blobs


@pytest.mark.parametrize(
    ("slow", "offline"), [("2", None), ("2:0.5", None), ("x:3", None), (None, "1"), (None, "0.3:0"), (None, "30%")]
)
def test_a_malformed_condition_is_refused_with_an_example(slow, offline):
    with pytest.raises(InputError, match=f"--{'slow' if slow else 'offline'} takes .* such as"):
        Conditions.parse(None, slow, None, offline)


def test_about_the_same_share_is_offline_at_any_time():
    adjust = Conditions.parse(None, None, None, "0.3:10").adjustment(8, seed=0)
    lines = [adjust(index, NodePlan({})).parts.link.args[0] for index in range(8)]
    counts = [sum(line.seconds_offline(now) > 0 for line in lines) for now in np.arange(0.005, 10, 0.01)]
    assert set(counts) == {2, 3} and np.mean(counts) == pytest.approx(0.3 * 8)


def test_speed_and_bandwidth_take_their_time():
    waits = []
    settings = SimpleNamespace(training=SimpleNamespace(epochs=2))
    session = SimpleNamespace(closed=SimpleNamespace(wait=waits.append), context=SimpleNamespace(settings=settings))
    Paced(lambda *_: SimpleNamespace(train=lambda *_: {}), 2, 10, session, range(100)).train({}, None)
    assert waits == [pytest.approx(10 * 100 * 2 / 2, rel=0.01)]
    began = time.monotonic()
    Line(bandwidth=8, offline=0, period=1, phase=0).carry(50_000)
    assert time.monotonic() - began >= 0.05


@pytest.mark.long
def test_a_run_with_slow_thin_and_offline_nodes_learns_and_passes_its_audit(tmp_path):
    np.savez(tmp_path / "blobs.npz", **dict(zip("xy", blobs(), strict=True)))
    run = ["run", "--data", "blobs.npz", "--nodes", 4, "--rounds", 12, "--out", "out"]
    conditions = ["--speed", 5000, "--slow", "1:4", "--bandwidth", 10, "--offline", "0.25:3"]
    settings = ["step.quorum=0", "step.grace=0", "step.silence=0.5", "compression=auto", "momentum=0.5"]
    summary = bgfl_json(*run, *conditions, *(f"--set={setting}" for setting in settings), cwd=tmp_path)
    assert summary["test"]["accuracy"] > 0.6 and summary["refused"] == 0
    assert any(node["verdicts"].get("absent") for node in summary["nodes"])
    bgfl("audit", "out", cwd=tmp_path)
