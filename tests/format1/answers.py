"""What the release of format 1 said of the folders in `stored/`. A later one may say more, but nothing else."""

import io
import json
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from bgfl.cli.main import app

STORED = Path(__file__).with_name("stored")
ANSWERS = json.loads((STORED / "answers.json").read_text())
NEW_ROWS = STORED / "new.csv"


def said(*arguments):
    """What the command prints. These tests use only names from the manual, so that no move of code touches them."""
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.stdout, result.exception
    return result.stdout


def assert_includes(now, then):
    if isinstance(then, dict):
        for name, value in then.items():
            assert_includes(now[name], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_includes(*pair)
    else:
        assert now == then


def assert_predicts(folder, then, *options):
    now = said("predict", folder, NEW_ROWS, *options)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(now)), pd.read_csv(io.StringIO(then)), atol=1e-4)
