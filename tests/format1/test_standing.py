"""A standing testbed and a consortium of real sites, as format 1 left them."""

import json
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest
from pydantic_core import to_jsonable_python

from bgfl import Client
from bgfl.protocol.errors import BgflError
from tests.format1.answers import ANSWERS, NEW_ROWS, assert_includes, assert_predicts, said
from tests.format1.write_stored import PASSWORD
from tests.harness import bgfl, command, free_ports


def assert_lists_as_it_did(client, answers):
    assert_includes(to_jsonable_python(client.tasks()[: len(answers["tasks"])]), answers["tasks"])
    for task in answers["models"]:
        assert_includes(to_jsonable_python(client.models(int(task))), answers["models"][task])
        assert_includes(to_jsonable_python(client.credits(int(task))), answers["credits"][task])


@contextmanager
def running(folder, *arguments):
    with subprocess.Popen(command(*arguments), cwd=folder) as process:
        try:
            yield
        finally:
            process.terminate()


def once_it_answers(ask):
    give_up = time.monotonic() + 60
    while True:
        try:
            return ask()
        except BgflError:
            if time.monotonic() > give_up:
                raise
            time.sleep(0.1)


def test_a_testbed_resumes_with_every_task_and_finishes_a_new_one(unpack, tmp_path, monkeypatch):
    home, earlier, answers = unpack("testbed"), unpack("testbed-export"), ANSWERS["testbed"]
    monkeypatch.setenv("BGFL_HOME", str(home))
    try:
        bgfl("up", "--port=0")
        client = Client()
        cut_short = client.status(4)
        assert cut_short.versions >= 1 and "bgfl export 4" in cut_short.reason and "start_from" in cut_short.reason
        client.export(4, tmp_path / "unfinished")
        assert_lists_as_it_did(client, answers)
        assert_includes(json.loads(said("audit", 3, "--json")), answers["audit"]["3"])
        client.export(2, tmp_path / "again")
        for folder in (earlier, tmp_path / "again"):
            assert_predicts(folder, answers["predictions"])
        options = "--set", f"model.start_from={earlier}", "--wait", "--json"
        status = json.loads(said("publish", home / "tasks/machines/task.toml", *options))
        assert (status["task"], status["state"]) == (5, "finished")
    finally:
        bgfl("down")


def test_keys_cards_site_files_and_the_privacy_ledger_open(unpack, monkeypatch):
    folder, answers = unpack("consortium"), ANSWERS["consortium"]
    monkeypatch.setenv("BGFL_PASSWORD", PASSWORD)
    for file in ("alpha.json", "alpha.card.json"):
        assert said("keys", "address", folder / file).strip() == answers["addresses"]["alpha"]
    ((now,), (then,)) = json.loads(said("budget", folder / "alpha.toml", "--json")), answers["budget"]
    assert now["spent"] == pytest.approx(then["spent"]) and now["tasks"] == then["tasks"] == [2]


def test_a_consortium_opens_and_then_upgrades_with_every_task_and_finishes_a_new_one(unpack, tmp_path, monkeypatch):
    folder, answers, (rpc, ipfs, swarm) = unpack("consortium"), ANSWERS["consortium"], free_ports(3)
    monkeypatch.setenv("BGFL_PASSWORD", PASSWORD)
    file = folder / "consortium.json"
    here = {"rpc": f"http://127.0.0.1:{rpc}", "ipfs": f"http://127.0.0.1:{ipfs}", "key": "beta.json"}
    connection = json.loads(file.read_text()) | here
    for invitation in connection["swarm"].values():
        del invitation["peer"]  # its port is not this test's to dial
    file.write_text(json.dumps(connection))
    with ExitStack() as servers:
        servers.enter_context(running(folder, "consortium", "chain", f"--port={rpc}"))
        ports = f"--api-port={ipfs}", f"--swarm-port={swarm}"
        servers.enter_context(running(folder, "consortium", "ipfs", "--key=beta.json", *ports))
        client = Client(file)
        once_it_answers(lambda: client.export(2, tmp_path / "model"))
        assert_lists_as_it_did(client, answers)
        assert_includes(to_jsonable_python(client.nodes()), answers["nodes"])
        assert_includes(json.loads(said("audit", 2, "--consortium", file, "--json")), answers["audit"]["2"])
        assert client.draft(folder / "task.toml").settings.data.target == "state"
        with pytest.raises(BgflError, match="bgfl consortium upgrade"):
            client.publish(folder / "task.toml")

        assert "2 tasks kept" in said("consortium", "upgrade", "--key", folder / "admin.json", "--consortium", file)
        client = Client(file)
        assert_lists_as_it_did(client, answers)
        assert [node.reputation for node in client.nodes()] == [node["reputation"] for node in answers["nodes"]]
        for name in ("alpha", "beta"):
            site = folder / f"{name}.toml"  # two organisations cannot mask, so they take the changelog's step
            site.write_text(site.read_text() + "open_updates = true\n")
            servers.enter_context(running(folder, "node", site.name))
        least = min(node["reputation"] for node in answers["nodes"])
        options = "--set", f"selection.reputation={least}", "--wait", "--json", "--consortium", file
        status = json.loads(said("publish", folder / "task.toml", *options))
        assert least > 0.5 and (status["task"], status["state"], status["nodes"]) == (3, "finished", 2)
        for task in (1, 3):
            assert json.loads(said("audit", task, "--consortium", file, "--json"))["passed"]
    assert len(said("predict", tmp_path / "model", NEW_ROWS).splitlines()) == len(NEW_ROWS.read_text().splitlines())
