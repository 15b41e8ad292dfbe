"""Where a user's standing testbed is kept."""

import os
from pathlib import Path

import platformdirs

CONNECTION = "consortium.json"


def home() -> Path:
    """The folder of `bgfl up`. BGFL_HOME moves it."""
    return Path(os.environ.get("BGFL_HOME") or platformdirs.user_data_dir("bgfl")).expanduser().absolute()


def default_connection() -> Path:
    return home() / CONNECTION
