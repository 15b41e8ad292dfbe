"""Honest sites that each hold few classes, under default settings."""

import pytest
from sklearn.datasets import load_digits

from tests.harness import bgfl_json


@pytest.mark.parametrize("validation", [("--validation", "sites"), pytest.param((), marks=pytest.mark.long)])
def test_no_class_is_lost_and_no_site_its_credit(tmp_path, validation):
    load_digits(as_frame=True).frame.to_csv(tmp_path / "digits.csv", index=False)
    data = "--data", "digits.csv", "--target", "target", "--nodes", 5, "--partition", "classes:1-4"
    result = bgfl_json("run", *data, *validation, cwd=tmp_path)
    assert result["test"]["accuracy"] > 0.9
    assert min(result["test"][f"recall_{digit}"] for digit in range(10)) > 0.5
    assert min(result["credits"].values()) >= 0.4
