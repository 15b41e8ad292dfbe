import pytest
from typer.testing import CliRunner

from bgfl.cli.main import app
from bgfl.keys.cards import Card
from bgfl.keys.identity import Identity
from bgfl.keys.keystore import save_identity


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder, and returns what it prints."""
    monkeypatch.chdir(tmp_path)
    for name in ("BGFL_CONSORTIUM", "BGFL_KEY", "BGFL_PASSWORD", "BGFL_PASSWORD_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BGFL_HOME", str(tmp_path / "home"))

    def run(line):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture
def newcomer(tmp_path):
    """Makes NAME.json, with no password, and NAME.card.json."""

    def make(name, host=None):
        identity = Identity()
        save_identity(tmp_path / f"{name}.json", identity, "")
        Card.of(identity, name, host).save(tmp_path / f"{name}.card.json")
        return identity

    return make
