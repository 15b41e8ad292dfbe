import json
import re
import signal
import socket
import subprocess
import sys

import pytest

from bgfl.keys.identity import Identity
from bgfl.keys.keystore import save_identity
from tests.harness import ROOT, bgfl, bgfl_json, command
from tests.publisher.standing import Standing


@pytest.fixture(scope="module")
def standing(tmp_path_factory):
    """Three nodes that take part, and a fourth without the dataset. Task 1 has finished."""
    consortium = Standing(tmp_path_factory.mktemp("office"), 4, site=lambda at: {"datasets": {}} if at == 3 else {})
    try:
        consortium.published = bgfl("publish", "task.toml", "--wait", cwd=consortium.office)
        yield consortium
    finally:
        consortium.close()


def test_publish_prints_only_the_number_and_waits(standing):
    assert standing.published.stdout == "1\n"
    assert "Task 1 finished: all 3 rounds were run" in standing.published.stderr


def test_credits_and_models_equal_what_the_contracts_return(standing):
    seats = standing.seats_on_chain(1)
    credits = bgfl_json("credits", 1, cwd=standing.office)
    assert {c["address"]: round(c["credit"] * 1e6) for c in credits} == {s["account"]: s["credit"] for s in seats}
    models = bgfl_json("models", 1, env={"BGFL_CONSORTIUM": str(standing.file)})
    best = next(model for model in models if model["best"])
    assert [model["version"] for model in models] == [0, 1, 2, 3]
    assert best["digest"] == standing.chain.view("GlobalAggregation", "versionAt", 1, best["version"])["digest"].hex()


def test_status_says_why_a_node_did_not_join(standing):
    shown = bgfl("status", 1, "--consortium", standing.file).stdout
    assert "finished, because all 3 rounds were run" in shown
    assert "node-04          it has no dataset named 'default'" in shown


def test_status_has_the_settings_and_does_without_ipfs(standing):
    shown = bgfl("status", 1, cwd=standing.office).stdout
    assert re.search(r"stop.rounds +3\n", shown) and "stop.patience" not in shown and "Check     Verified" in shown
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        status = standing.client(ipfs=f"http://127.0.0.1:{silent.getsockname()[1]}").status(1)
    assert (status.state, status.settings) == ("finished", None)


def test_reading_imports_no_heavy_library(standing):
    script = """
import sys
from bgfl.cli.main import app
for line in ("tasks", "status 1", "credits", "credits 1", "models 1"):
    app(line.split(), standalone_mode=False)
assert not {"torch", "pandas", "sklearn", "fastapi"} & set(sys.modules)
"""
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=standing.office, env={"PYTHONPATH": str(ROOT)}, capture_output=True
    )
    assert result.returncode == 0, result.stderr
    assert all(word in result.stdout for word in (b"blobs", b"Reputation", b"Helpful", b"Digest"))


def test_export_saves_the_best_version(standing, tmp_path):
    saved = bgfl_json("export", 1, "--out", tmp_path, cwd=standing.office)
    described = json.loads((tmp_path / "model.json").read_text())
    assert saved["best"] and described["weights_sha256"] == saved["digest"]
    assert (tmp_path / "model.onnx").exists()


def test_audit_replays_with_the_key_and_says_so_without(standing, tmp_path):
    full = bgfl_json("audit", 1, cwd=standing.office)
    assert full["passed"] and full["with_key"] and full["checked"]["versions"] == 3
    save_identity(tmp_path / "stranger.key", Identity(), "")
    partial = bgfl("audit", 1, "--key", tmp_path / "stranger.key", cwd=standing.office)
    assert "from the chain alone" in partial.stderr and "Not checked" in partial.stdout


def test_an_interrupted_publish_can_be_resumed(standing):
    late = standing.nodes[3]
    late.kill()
    late.stop()
    arguments = command("publish", "task.toml", "--set", "name=x\x1b[31m")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, cwd=standing.office, env={"PYTHONPATH": str(ROOT)}, **pipes) as publishing:
        number = int(publishing.stdout.readline())
        next(line for line in publishing.stderr if "to join" in line)
        publishing.send_signal(signal.SIGINT)
        assert f"bgfl publish --resume {number}" in publishing.stderr.read()
    assert publishing.returncode != 0
    shown = bgfl("status", number, cwd=standing.office).stdout
    assert "an answer" in shown and "node-04" in shown and "\x1b" not in shown
    late.start()
    assert bgfl_json("publish", "--resume", number, cwd=standing.office)["versions"] >= 1


def test_bad_requests_name_their_cause(standing, tmp_path):
    assert "there is no task 99" in bgfl("status", 99, cwd=standing.office, code=2).stderr
    assert "has already ended" in bgfl("cancel", 1, cwd=standing.office, code=1).stderr
    assert "--consortium" in bgfl("tasks", cwd=tmp_path, env={"BGFL_HOME": str(tmp_path)}, code=2).stderr
