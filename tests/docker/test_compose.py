"""docker-compose.yml on a real engine, in a project and on ports of its own.

The image is built first, unless BGFL_TEST_BUILD=0 says that `bgfl` already is this source.
"""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack

import docker
import pytest
import urllib3
from web3 import Web3

from bgfl.chain.abi import artifact
from bgfl.client.client import Client
from bgfl.protocol.cid import cid_from_hash
from tests.harness import ROOT, bgfl
from tests.sites.tables import write_table

pytestmark = [pytest.mark.docker, pytest.mark.timeout(1800)]
PARTS = {"chain", "publisher", "site-1", "site-2", "site-3"}


class Compose:
    def __init__(self, kit):
        self.name, self.kit, self.engine = f"bgfl-test-{secrets.token_hex(4)}", kit, docker.from_env()
        with ExitStack() as held:
            self.ports = {
                name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for name in ("BGFL_API_PORT", "BGFL_CHAIN_PORT", "BGFL_IPFS_PORT")
            }

    def __call__(self, *arguments):
        environment = os.environ | {name: str(port) for name, port in self.ports.items()}
        command = ["docker", "compose", "--project-name", self.name, *map(str, arguments)]
        result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def containers(self):
        found = self.engine.containers.list(filters={"label": f"com.docker.compose.project={self.name}"})
        return {each.labels["com.docker.compose.service"]: each for each in found}

    def get(self, path):
        return urllib3.request("GET", f"http://127.0.0.1:{self.ports['BGFL_API_PORT']}/v1{path}").json()

    def client(self):
        return Client(self.kit / "consortium.json")


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    compose = Compose(tmp_path_factory.mktemp("compose") / "kit")
    try:
        compose("up", "--wait", "--no-build" if os.environ.get("BGFL_TEST_BUILD") == "0" else "--build")
        compose("cp", "publisher:/data/kit", compose.kit)
        yield compose
    finally:
        print(compose("logs", "--tail=60"))
        compose("down", "--volumes")


def test_the_demo_task_trains_to_its_end(compose):
    status = compose.client().wait(1)
    assert (status.state, status.nodes, len(status.groups)) == ("finished", 9, 3) and status.best_score > 0.93


def test_containers_are_unprivileged_and_reached_only_on_loopback(compose):
    containers = compose.containers()
    assert set(containers) == PARTS
    assert {each.exec_run(["id", "-u"]).output for each in containers.values()} == {b"10001\n"}
    bindings = [binding for each in containers.values() for bound in each.ports.values() for binding in bound or ()]
    assert {(each["HostIp"], int(each["HostPort"])) for each in bindings} == {
        ("127.0.0.1", port) for port in compose.ports.values()
    }
    assert containers["site-1"].exec_run(["ls", "secrets"]).output == b"site-1\n"
    probe = "import socket; print(*(socket.socket().connect_ex(('site-2', port)) == 0 for port in (4001, 5001)))"
    assert containers["site-1"].exec_run(["python", "-c", probe]).output == b"True False\n"
    assert (compose.kit / "publisher.json").stat().st_mode & 0o777 == 0o600


def test_the_api_gives_a_task_from_the_host_as_the_contracts_hold_it(compose):
    task = int(bgfl("publish", "tasks/digits/task.toml", "--set=stop.rounds=3", "--wait", cwd=compose.kit).stdout)
    connection = json.loads((compose.kit / "consortium.json").read_text())
    eth = Web3(Web3.HTTPProvider(connection["rpc"])).eth
    contract = eth.contract(connection["aggregation"], abi=artifact("GlobalAggregation")["abi"], decode_tuples=True)
    while (status := compose.get(f"/tasks/{task}"))["state"] != "finished":
        time.sleep(0.05)

    credits = {each["address"]: round(each["credit"] * 1e6) for each in compose.get(f"/tasks/{task}/credits")["items"]}
    seats = [contract.caller.seatAt(task, number) for number in range(1, 10)]
    assert len(credits) == 9 and credits == {seat.account: seat.credit for seat in seats}
    models = [(each["cid"], each["digest"]) for each in compose.get(f"/tasks/{task}/models")["items"]]
    accepted = [log.args.model for log in contract.events.Accepted.get_logs({"task": task}, from_block=0)]
    assert len(accepted) >= 3 and models[1:] == [(cid_from_hash(each.cid), each.digest.hex()) for each in accepted]
    best = contract.caller.versionAt(task, contract.caller.progressOf(task).best)
    assert models[status["best_version"]] == (cid_from_hash(best.cid), best.digest.hex())


def test_a_kill_resumes_a_task_and_down_keeps_everything(compose, tmp_path):
    client = compose.client()
    number = int(bgfl("publish", "tasks/digits/task.toml", "--set=stop.rounds=10", cwd=compose.kit).stdout)
    compose("kill")
    compose("up", "--wait", "--no-build")
    assert client.wait(number).state == "finished"
    assert "at work in seat" in compose("logs", "--since", compose.containers()["chain"].attrs["State"]["StartedAt"])

    tasks = client.tasks()
    before = [(client.models(each.task), client.credits(each.task)) for each in tasks]
    compose("down")
    assert not compose.containers()
    compose("up", "--wait", "--no-build")
    client = compose.client()
    assert client.tasks() == tasks and len(compose.get("/tasks")["items"]) == len(tasks)
    assert [(client.models(each.task), client.credits(each.task)) for each in tasks] == before
    bgfl("export", number, "--out", tmp_path / "model", cwd=compose.kit)
    bgfl("audit", number, cwd=compose.kit)


def test_the_users_own_data_is_dealt_to_the_nodes(compose, tmp_path):
    data = write_table(tmp_path / "rows.csv")
    data.chmod(0o644)
    compose("run", "--rm", "--volume", f"{data}:/rows.csv:ro", "setup", "--data=/rows.csv", "--target=kind")
    compose("restart", "site-1", "site-2", "site-3")
    publish = "bgfl", "publish", "kit/tasks/rows/task.toml", "--set=stop.rounds=2", "--wait", "--json"
    status = json.loads(compose("exec", "-T", "publisher", *publish))
    assert (status["state"], status["dataset"], status["nodes"]) == ("finished", "rows", 9)
