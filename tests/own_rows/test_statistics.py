import numpy as np
import pandas as pd
import pytest

from bgfl.cli.statistics import statistics_page
from bgfl.data.cells import label_key, name_key
from bgfl.data.pooled_schema import schema_from
from bgfl.data.sources import source_from_arrays, source_of
from bgfl.data.summarising import summarise
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.pooling import Pool, Voice
from bgfl.publisher.surveying import SurveyResult

DATA = DataSettings(target="broken")


def plant(seed=0, rows=400, heat=300.0, kind="lathe"):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {"heat": random.normal(heat, 2, rows), "kind": kind, "broken": (np.arange(rows) % 10 == 0).astype(int)}
    )


def said(frame, data=DATA, **options):
    return summarise(source_of(frame, data), data, 10, **options)


def pooled(*frames, organisations=None):
    pool, names = Pool(name_key, label_key), [f"site{at}" for at in range(len(frames))]
    answers = zip(names, organisations or names, frames, strict=True)
    return pool.of([Voice(name, by, len(frame), said(frame)) for name, by, frame in answers]), pool


def test_the_schema_knows_every_sites_categories_and_their_common_mean():
    frames = [plant(0, kind="lathe"), plant(1, heat=304, kind="Mill"), plant(2, heat=302, kind="mill ")]
    schema, whole = schema_from(pooled(*frames)[0], DATA), pd.concat(frames)["heat"]
    heat, kind = schema.columns
    assert kind.categories == ("lathe", "Mill")
    assert heat.mean == pytest.approx(whole.mean(), abs=0.05)
    assert heat.scale == pytest.approx(whole.std(), rel=0.03)
    assert (schema.classes, schema.default_metric) == (("0", "1"), "balanced_accuracy")


def test_knots_follow_a_skewed_column():
    frame = plant(rows=20_000).assign(heat=np.random.default_rng(0).exponential(size=20_000))
    heat = schema_from(pooled(frame)[0], DATA).columns[0]
    assert heat.mean + heat.scale * heat.knots[6] == pytest.approx(frame.heat.median(), abs=0.05)


def test_how_extreme_one_value_is_changes_nothing():
    one, other = plant(), plant()
    one.loc[7, "heat"], other.loc[7, "heat"] = 1e4, 987654321
    assert said(one) == said(other)


def test_rare_categories_and_gaps_are_withheld():
    frame = plant()
    frame.loc[:8, "kind"], frame.loc[:8, "heat"] = "prototype", np.nan
    heat, kind = said(frame).columns
    assert (heat.gaps, kind.categories) == (0, {"lathe": 391})


@pytest.mark.parametrize("setting", [{"missing": (5123,)}, {"missing": ("5123",)}, {"cap": 5123.5}])
def test_a_setting_that_picks_out_one_row_changes_nothing(setting):
    frame, data = plant().assign(patient=np.arange(5000, 5400)), DataSettings(target="patient")
    assert said(frame, data.model_copy(update=setting)) == said(frame, data)


def test_a_common_marker_counts_as_gaps():
    frame = plant()
    frame.loc[:49, "heat"] = -200
    heat = said(frame, DATA.model_copy(update={"missing": (-200,)})).columns[0]
    assert (heat.gaps, round(heat.spread.mean)) == (50, 300)


def test_only_offered_columns_are_described():
    assert [column.name for column in said(plant(), offered={"heat", "broken"}).columns] == ["heat"]


def test_an_organisation_with_many_nodes_sets_neither_a_mean_nor_a_column():
    liars = [plant(heat=1e9, rows=4000).assign(extra=1.5)] * 3
    found, pool = pooled(plant(0), plant(1), *liars, organisations=["a", "b", "c", "c", "c"])
    assert [column.name for column in found.columns] == ["heat", "kind"]
    assert found.columns[0].spread.mean == pytest.approx(300, abs=0.3)
    assert pool.outliers["site2"] == ["heat"]


def test_classes_that_every_site_withholds_give_a_clear_error():
    with pytest.raises(DataError, match=r"needs two classes.*min_rows"):
        schema_from(pooled(plant(rows=50), plant(rows=50))[0], DATA)


def test_arrays_get_their_shape_and_scaling():
    x = np.random.default_rng(0).normal((0, 10, 100), 1, (500, 3))
    schema = schema_from(summarise(source_from_arrays(x, np.arange(500) % 2), DataSettings(), 10), DataSettings())
    assert schema.input_shape == (3,)
    assert schema.scaling.means == pytest.approx((0, 10, 100), abs=0.2)


def test_the_page_keeps_users_text_as_text():
    found = pooled(plant(kind="<script>").rename(columns={"heat": "<img>"}))[0]
    page = statistics_page(SurveyResult(dataset="<b>", pooled=found, rows={"a": 400}, refusals={}, outliers={}))
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script>", "<img>", "<b>"))
