import numpy as np
import pytest

from bgfl.data import preprocessing
from bgfl.data.preprocessing import encode
from bgfl.data.sources import hold_out, read_test
from bgfl.learning.scores import quantities
from bgfl.protocol.errors import DataError, InputError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.testbed.partition import partition

LIFE = {"unit": "pump", "time": "hour", "window": 3, "remaining_life": True, "scale": False}
SHUFFLED = "pump,hour,heat\n10,2,22\n9,30,13\n9,10,11\n10,1,21\n9,40,14\n9,20,12\n"


def fleet(units):
    rows = (f"u{unit},{hour},{unit + hour / 100},{unit % 2}\n" for hour in range(10) for unit in range(units))
    return "pump,hour,heat,plant\n" + "".join(rows)


def lives(blueprint, rows):
    return quantities(blueprint.data_schema, rows.y).ravel().round(3).tolist()


def test_a_window_holds_one_units_rows_in_time_and_none_from_the_future(table, prepare):
    blueprint, rows = prepare(table(SHUFFLED, **LIFE), **LIFE)
    assert rows.x[:, :, 0].tolist() == [
        [21, 21, 22],
        [11, 12, 13],
        [11, 11, 11],
        [21, 21, 21],
        [12, 13, 14],
        [11, 11, 12],
    ]
    assert lives(blueprint, rows) == [0, 10, 30, 1, 0, 20]


def test_the_cap_limits_the_life_and_the_stride_counts_from_the_last_row(table, prepare):
    assert lives(*prepare(table(SHUFFLED, **LIFE), **LIFE, cap=15, stride=2)) == [0, 0, 15]


def test_life_between_dates_is_in_days(table, prepare):
    content = "pump,hour,heat\na,2024-01-01 00:00,1\na,2024-01-03 12:00,2\n"
    assert lives(*prepare(table(content, **LIFE), **LIFE)) == [2.5, 0]


@pytest.mark.parametrize("given", ["7 \n50 \n", "pump,life\n10,50\n9,7\n"])
def test_units_that_still_run_are_scored_at_their_last_rows(table, prepare, tmp_path, given):
    blueprint, _ = prepare(table(SHUFFLED, **LIFE), **LIFE)
    (tmp_path / "lives.txt").write_text(given)
    source = read_test(tmp_path / "site.csv", DataSettings(**LIFE), lives=tmp_path / "lives.txt")
    rows = encode(source, blueprint.data_schema)
    assert (rows.x[:, :, 0].tolist(), lives(blueprint, rows)) == ([[21, 21, 22], [12, 13, 14]], [50, 7])


@pytest.mark.parametrize(
    "given, message", [("1\n2\n3\n", "has 3 rows, but .* has 2 units"), ("9,1\n8,2\n", "lacks the unit '10'")]
)
def test_lives_of_other_units_are_refused(table, tmp_path, given, message):
    table(SHUFFLED)
    (tmp_path / "lives.txt").write_text(given)
    with pytest.raises(DataError, match=message):
        read_test(tmp_path / "site.csv", DataSettings(**LIFE), lives=tmp_path / "lives.txt")


@pytest.mark.parametrize(
    "row, message",
    [("9,20,0", "line 8: '20' in column 'hour' comes twice"), (",5,0", "names no unit"), ("9,,0", "gives no time")],
)
def test_a_row_with_no_place_in_time_is_refused(table, row, message):
    with pytest.raises(DataError, match=message):
        table(f"{SHUFFLED}{row}\n", **LIFE)


@pytest.mark.parametrize("scheme", ["iid", "dirichlet:0.3", "by:plant", "by:pump"])
def test_splits_keep_a_units_rows_together(table, scheme):
    data = DataSettings(**LIFE)
    rest, held = hold_out(table(fleet(20), **LIFE), data, 0.2, seed=1)
    parts = [held, *partition(rest, data, scheme, 2, seed=1)]
    assert len(held) == 40 and sum(map(len, parts)) == 200
    assert all(set(part.column("pump").value_counts()) == {10} for part in parts)


def test_a_partition_that_would_part_a_unit_is_refused(table):
    with pytest.raises(InputError, match="'hour' changes within a unit"):
        partition(table(fleet(4), **LIFE), DataSettings(**LIFE), "by:hour", 2, 0)
    with pytest.raises(InputError, match="4 units to train on, too few for 5 nodes"):
        partition(table(fleet(4), **LIFE), DataSettings(**LIFE), "iid", 5, 0)


def test_a_single_series_is_cut_into_stretches_and_its_end_is_held_out(table):
    data = DataSettings(target="heat", time="hour", window=3)
    rest, held = hold_out(table(fleet(1)), data, 0.2, seed=0)
    hours = [part.column("hour").tolist() for part in (*partition(rest, data, "iid", 2, 0), held)]
    assert hours == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_windows_past_the_limit_are_refused(table, prepare):
    settings = LIFE | {"window": 100_000}
    rows = preprocessing.MAX_DATA_BYTES // 400_000 + 1
    content = "pump,hour,heat\n" + "".join(f"1,{hour},{np.sin(hour)}\n" for hour in range(rows))
    with pytest.raises(DataError, match=r"Raise data.stride"):
        prepare(table(content, **settings), **settings)
