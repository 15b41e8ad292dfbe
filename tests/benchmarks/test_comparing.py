import numpy as np

from benchmarks.cells import CELLS, COMPARISONS, Comparison
from benchmarks.results import Results
from benchmarks.workloads import W2, write_data


def test_a_target_is_judged_on_the_ratio_of_medians(tmp_path):
    results = Results(tmp_path)
    results.save("ours", [{"seconds": seconds} for seconds in (4, 100, 5)])
    assert results.compare(Comparison("Time", "seconds", "ours", "theirs", 0.5)) is None
    results.save("theirs", [{"seconds": 10}])
    met = results.compare(Comparison("Time", "seconds", "ours", "theirs", 0.5))
    assert met == ("Time", "5", "theirs", "10", "0.5", "0.5", "met")
    assert results.compare(Comparison("Time", "seconds", "ours", "theirs", 0.49))[-1] == "MISSED"
    assert results.compare(Comparison("Time", "seconds", "ours", None, 4))[-1] == "MISSED"


def test_every_comparison_names_cells_that_exist():
    assert {cell for each in COMPARISONS for cell in (each.ours, each.other) if cell} <= CELLS.keys()


def test_the_peers_shares_are_the_rows_that_bgfl_deals_out(tmp_path):
    write_data(W2, tmp_path)
    shares = [np.load(tmp_path / f"node-{node}.npz")["x"] for node in range(W2.nodes)]
    assert {len(share) for share in shares} == {W2.batch_size}
    assert sorted(np.concatenate(shares).tolist()) == sorted(np.load(tmp_path / "train.npz")["x"].tolist())
