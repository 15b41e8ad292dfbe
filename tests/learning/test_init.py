import re

import pytest
from typer.testing import CliRunner

from bgfl.cli.main import app
from bgfl.data.sources import choose_data_settings, read_source
from bgfl.data.toml_files import read_task_file
from bgfl.protocol.errors import InputError
from bgfl.protocol.learning_settings import DataSettings

ODD = 'say "x"\n[stop]'


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{row},{row / 7},{'ab'[row % 2]},{'no' if row % 20 else 'yes'}\n" for row in range(60))
    (tmp_path / "plant.csv").write_text('id,heat,"say ""x""\n[stop]",failure\n' + rows)
    return lambda *options: CliRunner().invoke(app, ["init", "plant.csv", *options], catch_exceptions=False).stdout


def test_the_file_holds_the_choices_that_a_run_without_it_makes(init, tmp_path):
    said = init("--target", "failure", "--set", "groups.count=2")
    assert all(words in said for words in ("2 classes", "'yes' is rare", "IDs: 'id'", "mlp", "Wrote task.toml"))
    settings, given = read_task_file(tmp_path / "task.toml"), DataSettings(target="failure")
    source = read_source("plant.csv", given)
    assert settings.data == choose_data_settings(source, given)[0] == choose_data_settings(source, settings.data)[0]
    assert (settings.name, settings.data.categories, settings.groups.count) == ("plant", (ODD,), 2)


def test_every_commented_setting_is_valid(init, tmp_path):
    init("--target", "failure")
    file = tmp_path / "task.toml"
    file.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", file.read_text()))
    assert read_task_file(file).training.learning_rate == 0.004


def test_paths_are_written_from_the_task_files_folder(init, tmp_path):
    (tmp_path / "net.py").write_text("def loss(outputs, y): return outputs[:, 0] * y")
    init("--target", "failure", "--set", "model.file=net.py", "--out", "tasks/a.toml")
    assert (tmp_path / "net.py").samefile(read_task_file(tmp_path / "tasks/a.toml").model.file)


def test_nothing_is_written_over_or_written_for_a_wrong_target(init, tmp_path):
    with pytest.raises(InputError, match="the nearest is 'failure'"):
        init("--target", "failur")
    assert not (tmp_path / "task.toml").exists()
    (tmp_path / "task.toml").write_text("mine")
    for options in ((), ("--force", "--out", "plant.csv")):
        with pytest.raises(InputError, match="exists already"):
            init("--target", "failure", *options)
    assert (tmp_path / "task.toml").read_text() == "mine"
    init("--target", "failure", "--force")
    assert read_task_file(tmp_path / "task.toml").data.target == "failure"


def test_several_targets_and_parameters_come_back_from_the_file(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b,c\n" + "".join(f"{n / 3},{n % 2},{n % 3 // 2}\n" for n in range(30)))
    changes = ["--set", 'data.targets=["b", "c"]', "--set", "parameters.rates.head=0.5"]
    CliRunner().invoke(
        app, ["init", str(tmp_path / "rows.csv"), "--out", str(tmp_path), *changes], catch_exceptions=False
    )
    settings = read_task_file(tmp_path / "task.toml")
    assert (settings.data.targets, settings.parameters) == (("b", "c"), {"rates": {"head": 0.5}})
