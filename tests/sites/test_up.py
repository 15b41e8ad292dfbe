"""`bgfl up` and `bgfl down`."""

import fcntl
import json
import re
import shlex
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
import urllib3

from bgfl.client.client import Client
from bgfl.data.toml_files import read_task_file
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.protocol.settings import TaskSettings
from bgfl.testbed.standing.datasets import add_dataset, held_by, task_of
from bgfl.testbed.standing.plan import StandingPlan
from tests.harness import bgfl
from tests.sites.tables import write_table
from tests.testbed.support import assert_all_end


class Standing:
    def __init__(self, home):
        self.home = home

    def __call__(self, *arguments, **options):
        return bgfl(*arguments, cwd=self.home.parent, env={"BGFL_HOME": str(self.home)}, **options)

    def processes(self):
        supervisor = psutil.Process(int((self.home / "testbed" / "alive").read_text()))
        return [supervisor, *supervisor.children(recursive=True)]

    def listeners(self):
        found = {}
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                found |= {each.laddr: process for each in process.net_connections() if each.status == "LISTEN"}
        return found

    def client(self):
        return Client(self.home / "consortium.json")


@pytest.fixture
def standing(tmp_path):
    standing = Standing(tmp_path / "a home")
    yield standing
    standing("down")
    print(*(f"--- {log.name}\n{log.read_text()}" for log in standing.home.glob("logs/*")))


def history(client, task):
    return client.models(task), client.credits(task)


@pytest.mark.parametrize(
    ("size", "nodes", "groups"),
    [(["--sites=2", "--nodes-per-site=2"], 4, 2), pytest.param([], 9, 3, marks=pytest.mark.long)],
)
def test_nothing_is_lost_to_a_kill_or_to_down(standing, tmp_path, size, nodes, groups):
    data = write_table(tmp_path / "my rows.csv")
    said = standing("up", "--port=0", *size, "--data", data, "--target=kind", "--set=stop.rounds=3").stdout
    api, publish = re.search(r"http://\S+/v1/tasks", said)[0], shlex.split(re.search("bgfl (publish .*)", said)[1])
    client = standing.client()
    demo = client.reader.refresh().task(1)
    client.reader.follow_until(lambda: demo.head.number >= 2)
    assert all(address.ip.startswith("127.") for address in standing.listeners())

    everything = standing.processes()
    for process in everything:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert_all_end(everything)
    seen = [version.model for version in demo.versions]
    assert not demo.is_over
    standing("up")
    client = standing.client()
    status = client.wait(1)
    assert (status.state, status.nodes, len(status.groups)) == ("finished", nodes, groups) and status.best_score > 0.93
    assert [(each.cid, each.digest) for each in client.models(1)][: len(seen)] == seen

    plan = json.loads((standing.home / "testbed" / "plan.json").read_text())["ports"]
    ports = {plan[name] for name in ("chain rpc", "site-2 ipfs", "site-1 site-1-node-2", "publisher api")}
    victims = [process for address, process in standing.listeners().items() if address.port in ports]
    for process in victims:
        process.kill()
    assert_all_end(victims)
    while not ports <= {address.port for address in standing.listeners()}:
        time.sleep(0.2)
    assert standing(*publish).stdout == "2\n"
    assert (client.status(2).dataset, client.status(2).nodes) == ("my-rows", nodes)

    before, everything = [history(client, task) for task in (1, 2)], standing.processes()
    standing("down")
    assert_all_end(everything)
    standing("up")
    client = standing.client()
    assert [history(client, task) for task in (1, 2)] == before
    assert len(urllib3.request("GET", api).json()["items"]) == 2
    assert client.export(1, tmp_path / "model").cid == status.model_cid
    supervisor = standing.processes()[0]
    standing("up")
    assert standing.processes()[0] == supervisor


def test_down_signals_no_process_but_its_own(cli, tmp_path):
    alive = tmp_path / "home" / "testbed" / "alive"
    alive.parent.mkdir(parents=True)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        alive.write_text(str(bystander.pid))
        assert "No testbed is running" in cli("down")
        with alive.open() as held, pytest.raises(UnavailableError, match="cannot see or stop"):
            fcntl.flock(held, fcntl.LOCK_EX)
            cli("down")
    assert bystander.returncode == 0


def test_up_takes_no_folder_that_holds_other_files(cli, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "consortium.json").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        cli("up")
    assert (tmp_path / "home" / "consortium.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--sites 1 --nodes-per-site 1", "from 2 to 1,000 nodes"),
        ("--target kind", "--data must name"),
        ("--data rows.csv --target knid", "the nearest is 'kind'"),
        ("--data rows.csv --target kind --dataset ../out", "cannot name a dataset"),
        ("--data rows.csv --target kind --dataset digits", "cannot name a dataset"),
    ],
)
def test_bad_options_start_nothing(cli, tmp_path, options, cause):
    write_table(tmp_path / "rows.csv")
    with pytest.raises(InputError, match=cause):
        cli(f"up {options}")
    assert not (tmp_path / "home" / "testbed" / "alive").exists()


def test_a_dataset_is_dealt_once_and_never_replaced(tmp_path):
    plan, data = StandingPlan(sites=2, nodes_per_site=2), write_table(tmp_path / "rows.csv")
    arguments = (
        plan,
        tmp_path,
        tmp_path,
        data,
        TaskSettings().changed({"dataset": "rows", "data.target": "kind"}),
        "iid",
    )
    division = add_dataset(*arguments)
    assert sum(map(len, (*division.shares, division.validation, division.test))) == 600
    shares = [held_by(tmp_path / site, node)["rows"] for site in plan.site_names for node in plan.nodes_at(site)]
    assert len({share.read_bytes() for share in shares}) == 4
    assert read_task_file(task_of(tmp_path, "rows")).groups.count == 2
    assert add_dataset(*arguments) is None
    write_table(data, 500)
    with pytest.raises(InputError, match="already hold another 'rows'"):
        add_dataset(*arguments)
