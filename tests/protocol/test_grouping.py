from bgfl.protocol.grouping import Claim, cluster, contributions, select
from bgfl.protocol.settings import GroupSettings


def claim(rows=100, compute=10, x=0, y=0):
    return Claim(rows, compute, 1, x, y)


TOWNS = {"a": claim(), "b": claim(x=10), "c": claim(x=1000), "d": claim(x=1010)}


def test_nodes_rank_by_rows_and_compute():
    claims = {"small": claim(10), "weak": claim(compute=1), "best": claim()}
    assert select(claims, 2, 0) == ["best", "weak"]
    worth = contributions(claims)
    assert worth["small"] < worth["weak"] < worth["best"]


def test_a_strong_node_replaces_a_weak_one_to_meet_the_compute_requirement():
    claims = {"big": claim(300, 2), "fair": claim(300, 1), "strong": claim(1, 100)}
    assert select(claims, 2, 0) == ["big", "fair"]
    assert select(claims, 2, 100) == ["big", "strong"]


def test_inflated_rows_count_no_more_than_the_cap():
    worth = contributions({"a": claim(), "b": claim(), "c": claim(), "capped": claim(300), "liar": claim(100_000)})
    assert worth["liar"] == worth["capped"]


def test_kmeans_finds_the_towns():
    assert cluster(TOWNS, GroupSettings(count=2), 0) == [["a", "b"], ["c", "d"]]


def test_nodes_that_all_stand_in_one_place_are_dealt_out_evenly():
    assert cluster(dict.fromkeys("abcd", claim()), GroupSettings(count=2), 0) == [["a", "c"], ["b", "d"]]


def test_an_outlier_of_dbscan_joins_the_nearest_group():
    claims = TOWNS | {"far": claim(x=900, y=900)}
    assert cluster(claims, GroupSettings(method="dbscan"), 0) == [["a", "b"], ["c", "d", "far"]]
