"""Honest sites that each hold few classes, under default settings."""

import numpy as np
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


@pytest.mark.parametrize(
    ("partition", "seed", "shape"),
    [
        ("dirichlet:0.5", 12, (64,)),
        pytest.param("classes:1-4", 11, (1, 8, 8), marks=pytest.mark.long),
        pytest.param("classes:1-4", 11, (8, 8), marks=pytest.mark.long),
    ],
)
def test_nor_on_arrays_nor_where_only_some_sites_lack_classes(tmp_path, partition, seed, shape):
    x, y = load_digits(return_X_y=True)
    np.savez(tmp_path / "digits.npz", x=x.reshape(-1, *shape), y=y)
    result = bgfl_json("run", "--data", "digits.npz", "--partition", partition, "--seed", seed, cwd=tmp_path)
    assert min(result["test"][f"recall_{digit}"] for digit in range(10)) > 0.5
    assert min(result["credits"].values()) >= 0.4
