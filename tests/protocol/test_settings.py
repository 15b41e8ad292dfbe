import pytest

from bgfl.data.toml_files import read_task_file
from bgfl.protocol.errors import InputError
from bgfl.protocol.settings import TaskSettings, parse_assignment
from scripts import settings_page


@pytest.mark.parametrize(
    ("typed", "nearest"),
    [
        ("trainig.epochs", "training.epochs"),
        ("rounds", "stop.rounds"),
        ("stratgy", "strategy"),
        ("stop.round", "stop.rounds"),
    ],
)
def test_a_mistyped_setting_is_named_with_the_nearest(typed, nearest):
    with pytest.raises(InputError, match=f"unknown setting '{typed}'; the nearest valid one is '{nearest}'"):
        TaskSettings().changed({typed: 1})


def test_a_wrong_value_is_named():
    with pytest.raises(InputError, match=r"training.epochs: .* \(got 0\)"):
        TaskSettings().changed({"training.epochs": 0})


@pytest.mark.parametrize(
    ("text", "value"), [("a=3", 3), ("a = fedavg", "fedavg"), ("a=[1, 2]", [1, 2]), ("a=false", False)]
)
def test_an_assignment_is_toml_or_a_word(text, value):
    assert parse_assignment(text) == ("a", value)


def test_a_task_file_names_files_beside_it_and_their_paths_are_not_published(tmp_path):
    path = tmp_path / "task.toml"
    path.write_bytes('\ufeffvalidation = "rows.csv"\r\n[stop]\r\nrounds = 4\r\n'.encode())
    settings = read_task_file(path)
    assert (settings.validation, settings.stop.rounds) == (str(tmp_path / "rows.csv"), 4)
    assert str(tmp_path) not in settings.without_paths().model_dump_json()


def test_the_page_of_settings_is_current():
    assert settings_page.PAGE.read_text() == settings_page.page(), "run python scripts/settings_page.py"
