"""What a publisher can learn from a site's claim and its refusal."""

import logging

import numpy as np
import pandas as pd
import pytest

from bgfl.data.site_rows import UnfitError, read_site_rows
from bgfl.data.sources import source_from_arrays


def patients(rows=300):
    numbers = np.arange(5000, 5000 + rows)
    return pd.DataFrame({"patient": numbers, "day": 1, "heat": 309 + numbers % 30 / 10, "ward": numbers % 3})


@pytest.fixture
def site(table, prepare, tmp_path):
    """Reads a site's rows for a task whose schema was fitted to ordinary ones."""

    def read(frame, secret=None, **data):
        fitted = table(patients(200).assign(patient=range(200)).to_csv(index=False), "validation.csv", **data)
        frame.to_csv(tmp_path / "site.csv", index=False)
        return read_site_rows(tmp_path / "site.csv", prepare(fitted, **data)[0].data_schema, None, secret)

    return read


@pytest.mark.parametrize(
    "data",
    [
        {"target": "patient", "kind": "regression"},
        {"target": "heat", "unit": "patient", "window": 2},
        {"target": "heat", "unit": "ward", "time": "patient", "window": 2, "stride": 100},
        {"unit": "ward", "time": "patient", "remaining_life": True},
    ],
    ids=["target", "unit", "time", "life"],
)
def test_calling_one_patient_missing_changes_neither_the_claim_nor_the_answer(site, data):
    present, absent = (site(patients(), missing=[patient], **data) for patient in (5123, 9999))
    assert present.claimed == absent.claimed == 300 // data.get("stride", 1)


@pytest.mark.parametrize("column, value", [("ward", "secret ward"), ("heat", "refused"), ("heat", 1e9)])
def test_one_odd_cell_stops_no_site(site, column, value, caplog):
    frame = patients().astype(object)
    frame.loc[7, column] = value
    with caplog.at_level(logging.WARNING):
        assert site(frame, target="ward").claimed == 300
    assert (f"line 9: '{value}' in column '{column}'" in caplog.text) == isinstance(value, str)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"heat": lambda frame: frame.heat - 273.15}, "column 'heat': 100% of the rows lie far outside"),
        ({"heat": "n.a."}, "'n.a.' in column 'heat' is not a number"),
        ({"ward": 7}, "class unknown to this task"),
        ({"ward": None}, "only 0 of 300 rows have a target"),
    ],
)
def test_a_site_whose_column_does_not_fit_declines_and_says_which(site, change, message):
    with pytest.raises(UnfitError, match=message):
        site(patients().assign(**change), target="ward")


def test_a_task_cannot_guess_at_the_first_row_by_naming_its_values_as_columns(table, prepare, tmp_path):
    (tmp_path / "site.csv").write_text("name,illness,age\nAda,gout,50\n" + "Bo,none,41\n" * 30)
    schema = prepare(table("Ada,gout\nBo,none\nCy,some\n", "guess.csv", target="gout"), target="gout")[0].data_schema
    with pytest.raises(UnfitError, match="no column 'Ada'"):
        read_site_rows(tmp_path / "site.csv", schema, None)


def test_the_share_at_which_a_site_declines_is_its_secret(site):
    frame = patients()
    frame.loc[:149, "heat"] -= 273.15

    def joins(secret):
        try:
            return bool(site(frame, secret, target="ward"))
        except UnfitError:
            return False

    answers = [joins(secret) for secret in "abcdefgh"]
    assert set(answers) == {True, False} and [joins(secret) for secret in "abc"] == answers[:3]


def test_arrays_in_other_units_do_not_fit_either(prepare, tmp_path):
    x, y = np.random.default_rng(0).random((40, 8, 8)), np.arange(40) % 2
    schema = prepare(source_from_arrays(x, y))[0].data_schema
    assert len(read_site_rows(source_from_arrays(x, y).write(tmp_path / "a"), schema, None)) == 40
    with pytest.raises(UnfitError, match="far outside"):
        read_site_rows(source_from_arrays(255 * x, y).write(tmp_path / "b"), schema, None)


def test_nodes_claim_all_rows_and_put_nothing_of_theirs_on_the_chain(trial, table, tmp_path):
    files = [tmp_path / "kelvin.csv", tmp_path / "celsius.csv"]
    patients().to_csv(files[0], index=False)
    patients().assign(heat=lambda frame: frame.heat - 273.15).to_csv(files[1], index=False)
    data = {"target": "patient", "kind": "regression", "missing": [5123]}
    settings = {"data": data, "selection.min_nodes": 1, "stop.rounds": 1}

    def site(index):
        return {"datasets": {"default": {"path": files[index], "publishers": ["*"]}}}

    task = trial.launch(2, settings, data=table(patients().to_csv(index=False), **data), site=site)
    kelvin, celsius = trial.nodes
    assert task.claims[kelvin.address].rows == 300
    assert "do not fit" in task.declined[celsius.address] and "heat" not in task.declined[celsius.address]
    assert "column 'heat'" in celsius.log.read_text()
