import numpy as np
import pandas as pd
import pytest

from bgfl.data.preprocessing import encode
from bgfl.data.sources import choose_data_settings, hold_out, source_from_arrays
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings

VALIDATION = "size,colour,y\n1,red,ok\n3,blue,bad\n,red,ok\n"


def test_every_site_is_encoded_by_the_publishers_rows(table, prepare):
    schema = prepare(table(VALIDATION, target="y"), target="y")[0].data_schema
    rows = encode(table("y,colour,size\nbad,green,5\n,red,1\nOK,Blue,NA\nok,,1e9\n", target="y"), schema)
    assert rows.x.tolist() == [[3, 0, 0, 0, 1], [0, 1, 1, 0, 0], [20, 0, 0, 0, 1]]
    assert (schema.classes, rows.y.tolist(), rows.skipped) == (("bad", "ok"), [0, 1, 1], 1)


def test_a_class_that_the_task_lacks_is_named(table, prepare):
    schema = prepare(table(VALIDATION, target="y"), target="y")[0].data_schema
    with pytest.raises(DataError, match="line 3: 'worn' in column 'y' is a class unknown to this task"):
        encode(table("size,colour,y\n1,red,ok\n2,red,worn\n", target="y"), schema)


def test_true_and_1_are_the_same_value(table, prepare):
    blueprint, expected = prepare(table("on,y\nTrue,TRUE\nFalse,FALSE\n", target="y"), target="y")
    rows = encode(table("on,y\n1,1.0\n0,0\n", target="y"), blueprint.data_schema)
    assert blueprint.data_schema.classes == ("FALSE", "TRUE")
    assert (rows.x.tolist(), rows.y.tolist()) == (expected.x.tolist(), [1, 0])


@pytest.mark.parametrize(
    "step, trend, cycles",
    [("1h", False, ("day",)), ("1D", False, ("week",)), ("250h", True, ("day", "week", "year"))],
)
def test_a_date_gives_the_cycles_that_it_shows(table, prepare, step, trend, cycles):
    frame = pd.DataFrame({"when": pd.date_range("2024-03-01", periods=40, freq=step), "y": [0, 1] * 20})
    blueprint, rows = prepare(table(frame.to_csv(index=False), target="y"), target="y")
    (column,) = blueprint.data_schema.columns
    assert (column.trend, column.cycles) == (trend, cycles)
    if step == "1h":
        np.testing.assert_allclose(rows.x[[0, 6, 12]], [[0, 1], [1, 0], [0, -1]], atol=1e-6)


@pytest.mark.parametrize(
    "values, kind",
    [
        (["yes", "no"], "classification"),
        ([1, 2, 3, 4], "classification"),
        ([0, 1, 2, "3+"], "classification"),
        ([0.5, 1.5, 2.25], "regression"),
        (range(60), "regression"),
    ],
)
def test_the_kind_of_task_is_inferred(table, values, kind):
    frame = pd.DataFrame({"x": np.arange(60) / 7, "y": np.resize(list(values), 60)})
    assert choose_data_settings(table(frame.to_csv(), target="y"), DataSettings(target="y"))[0].kind == kind


def test_the_choices_are_stated(table):
    random = np.random.default_rng(0)
    columns = {
        "row": range(100),
        "number": random.permutation(400)[:100],
        "part": [f"P{number}" for number in range(100)],
        "order_id": random.choice(10**6, 100),
        "rpm": random.choice(10**6, 100),
        "doors": ["2", "4", "4", "5more"] * 25,
        "blank": None,
        "y": ["bad"] * 4 + ["ok"] * 95 + [None],
    }
    source = table(pd.DataFrame(columns).to_csv(index=False), target="y")
    data, notes = choose_data_settings(source, DataSettings(target="y", keep="ROW"))
    assert (data.drop, data.categories, data.balance) == (("number", "part", "order_id"), ("doors",), True)
    for words in ("2 classes", "'bad' is rare (4.0%)", "1 of 100 rows", "IDs: 'number', 'part'", "empty: 'blank'"):
        assert words in " ".join(notes)


def test_validation_rows_hold_every_class_and_share_none_with_the_rest():
    source = source_from_arrays(np.arange(200), [0] * 197 + [1] * 3)
    rest, held = hold_out(source, DataSettings(), 0.1, seed=0)
    assert np.bincount(held.y).tolist() == [20, 1]
    assert sorted([*rest.x[:, 0], *held.x[:, 0]]) == list(range(200))


def test_a_marker_in_arrays_is_left_out_of_the_scaling(prepare):
    _, rows = prepare(source_from_arrays([[1], [3], [-200]], [0, 1, 0]), missing=-200)
    assert rows.x[:, 0].tolist() == [-1, 1, 0]
