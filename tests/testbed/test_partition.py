import numpy as np
import pytest

from bgfl.data.sources import read_source, source_from_arrays
from bgfl.protocol.errors import InputError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.testbed.partition import partition

DATA = DataSettings()
SOURCE = source_from_arrays(np.arange(1000), np.arange(1000) % 10)


@pytest.mark.parametrize("scheme", ["iid", "classes:1-4", "classes:2", "dirichlet:0.3", "dirichlet:0.001"])
@pytest.mark.parametrize("nodes", [5, 20])
def test_every_row_goes_to_one_node_and_no_node_is_empty(scheme, nodes):
    def dealt(seed):
        return [part.x[:, 0].tolist() for part in partition(SOURCE, DATA, scheme, nodes, seed)]

    parts = dealt(1)
    assert len(parts) == nodes and all(parts)
    assert sorted(row for part in parts for row in part) == list(range(1000))
    assert parts == dealt(1) != dealt(2)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("nodes", [3, 20])
def test_each_node_holds_the_stated_number_of_classes(nodes, seed):
    assert all(1 <= len(set(part.y)) <= 4 for part in partition(SOURCE, DATA, "classes:1-4", nodes, seed))


def test_a_smaller_dirichlet_parameter_gives_more_skew():
    def commonest_share(scheme):
        return np.mean([np.bincount(part.y).max() / len(part) for part in partition(SOURCE, DATA, scheme, 10, 0)])

    assert commonest_share("dirichlet:0.1") > 0.4 > 0.15 > commonest_share("dirichlet:100")


def test_a_quantity_is_skewed_by_its_ranges():
    source = source_from_arrays(np.arange(1000), np.arange(1000) / 10)
    assert all(np.ptp(part.y) < 10 for part in partition(source, DATA, "classes:1", 10, 0))


def test_rows_with_one_value_stay_together(tmp_path):
    (tmp_path / "a.csv").write_text("plant,y\n" + "".join(f"{'abcd'[row % 4]},{row % 3}\n" for row in range(40)))
    data = DataSettings(target="y")
    source = read_source(tmp_path / "a.csv", data)
    assert [set(part.column("plant")) for part in partition(source, data, "by:Plant", 2, 0)] == [{*"ac"}, {*"bd"}]
    with pytest.raises(InputError, match="has 4 values, too few for 5 nodes"):
        partition(source, data, "by:plant", 5, 0)


@pytest.mark.parametrize(
    "scheme, nodes, message",
    [
        ("random", 4, "unknown partition 'random'; use iid"),
        ("dirichlet:0", 4, "unknown partition"),
        ("classes:4-1", 4, "cannot hold 4 to 1"),
        ("classes:1-2", 4, "cannot cover 10 classes"),
        ("by:plant", 4, "no column 'plant'"),
        ("iid", 1001, "too few for 1001 nodes"),
    ],
)
def test_an_impossible_partition_is_refused(scheme, nodes, message):
    with pytest.raises(InputError, match=message):
        partition(SOURCE, DATA, scheme, nodes, 0)
