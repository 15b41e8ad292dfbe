"""What an operator does about a task: read its code, free its disk, and save what a killed run had learnt."""

import json
import re

import pytest
import safetensors.numpy
from typer.testing import CliRunner

from bgfl.api.routes import events
from bgfl.audit.run_folder import RunFolder
from bgfl.cli.main import app
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.own_stores import list_own_stores
from bgfl.keys.keystore import save_identity
from bgfl.learning.export import load_export
from bgfl.protocol.errors import InputError
from bgfl.protocol.task import code_digest
from bgfl.publisher.drafting import draft_task
from tests.api.serving import Served


def write_connection(trial, folder):
    save_identity(folder / "key.json", trial.chain.identity, "")
    own = {"key": folder / "key.json", "ipfs": trial.members.kubo.url}
    trial.network.connection.model_copy(update=own).save(folder / "consortium.json")


def test_pruning_frees_every_store_of_a_testbed_and_counts_only_what_it_removed(new_trial, cli, tmp_path):
    trial = new_trial(sites=2)
    trial.launch(3, {"stop.rounds": 2})
    trial.finish()
    write_connection(trial, tmp_path)
    other, old = KuboClient(trial.network.kubos[1].url), trial.members.client.prunable(1).updates
    other.pin(old, 60)
    assert old and all(map(other.holds, old))
    list_own_stores(tmp_path, [other.url])
    assert re.search(rf"Removed {len(old)} old updates, which freed [1-9]", cli("prune 1 --yes"))
    assert not any(kubo.holds(cid) for kubo in (other, trial.members.kubo) for cid in old)
    assert json.loads(cli("prune 1 --yes --json"))["updates"] == []
    assert trial.audit(updates=False).passed


def test_a_killed_runs_best_version_is_saved_and_another_task_starts_from_it(trial, cli, tmp_path):
    task = trial.launch(2, {"stop.rounds": 100_000})
    RunFolder(trial.folder).save_keys(trial.store().keys)
    trial.wait(lambda: task.head.number >= 3)
    trial.members.stop()
    trial.network.chain.start()
    trial.chain.reader.refresh()
    best = trial.model(task.best.number)
    trial.network.stop()
    journal = (trial.folder / "chain" / "journal").read_bytes()

    assert f"Saved version {task.best.number} of {task.head.number}" in cli(f"salvage {trial.folder} --out model")
    saved = safetensors.numpy.load_file(tmp_path / "model" / "model.safetensors")
    assert load_export(tmp_path / "model").provenance.cid == task.best.model.cid
    settings = trial.division.settings.changed({"model.start_from": str(tmp_path / "model")})
    start = draft_task(settings, trial.division.validation).start.weights
    assert all((saved[name] == each).all() and (start[name] == each).all() for name, each in best.items())
    assert (trial.folder / "chain" / "journal").read_bytes() == journal
    with pytest.raises(InputError, match="is not a folder in which"):
        cli("salvage model --out again")


def test_an_operator_is_shown_all_of_a_tasks_code(trial, cli, tmp_path):
    code = b"import torch\n# \x1b[8m a comment\rloss = torch.nn.functional.cross_entropy\n"
    (tmp_path / "model.py").write_bytes(code)
    trial.add_nodes(1, {"model.file": str(tmp_path / "model.py")})
    trial.members.client.open(draft_task(trial.division.settings, trial.division.validation))
    write_connection(trial, tmp_path)
    shown = CliRunner().invoke(app, ["approve", "1"], catch_exceptions=False)
    assert "a comment\nloss = torch" in shown.stdout and "\x1b" not in shown.output
    assert f'code = ["{code_digest(code)}"]' in shown.stderr


def test_health_says_when_ipfs_cannot_store(trial, monkeypatch):
    monkeypatch.setattr("bgfl.api.routes.events._ipfs_fault", events._ipfs_fault.__wrapped__)
    with Served(trial.members.client) as api:
        assert api.get("/health")["status"] == "ok"
        trial.network.kubos[0].stop()
        health = api.get("/health")
        assert health["status"] == "degraded" and "is Kubo running" in health["problem"]
