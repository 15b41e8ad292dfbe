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
        if client.status(4).state == "running":
            client.cancel(4)
        assert client.status(4).versions >= 1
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


def test_a_consortiums_chain_and_ipfs_start_with_every_task(unpack, tmp_path, monkeypatch):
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
    assert len(said("predict", tmp_path / "model", NEW_ROWS).splitlines()) == len(NEW_ROWS.read_text().splitlines())
