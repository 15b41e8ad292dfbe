"""Tasks on a real chain and real IPFS, with each node in its own process."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from bgfl import Client
from bgfl.audit.auditing import audit
from bgfl.data.sources import source_from_arrays
from bgfl.ipfs.store import TaskStore
from bgfl.keys.identity import Identity
from bgfl.node.parts import NodeParts
from bgfl.node.site import Dataset
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.trust import CodeTrust
from bgfl.publisher.drafting import draft_task
from bgfl.services.network import LocalNetwork
from bgfl.testbed.dividing import divide
from bgfl.testbed.layout import lay_out
from bgfl.testbed.nodes import NodePlan
from bgfl.testbed.run.consortium import Members

ROOT = Path(__file__).parents[1]
SMALL = {"stop.rounds": 3, "groups.count": 1, "model.hidden": [8], "training.learning_rate": 0.02}


def blobs(rows=600, seed=0):
    """Three overlapping classes in six dimensions."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=rows)
    return (2 * np.eye(3, 6)[y] + random.normal(size=(rows, 6))).astype(np.float32), y


def public_data(name):
    if "BGFL_DATA_DIR" not in os.environ:
        pytest.skip("BGFL_DATA_DIR does not name a folder of public data")
    return Path(os.environ["BGFL_DATA_DIR"], name)


def command(*arguments):
    return [sys.executable, "-m", "bgfl", *map(str, arguments)]


def bgfl(*arguments, cwd=None, code=0, env=None):
    """Runs the command as a user would, and expects it to end with `code`."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    result = subprocess.run(command(*arguments), cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == code, result.stderr
    assert "Traceback" not in result.stderr
    return result


def bgfl_json(*arguments, **options):
    return json.loads(bgfl(*arguments, "--json", **options).stdout)


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_for_file(path):
    """How a node's process is held until a test, or another node, lets it go."""
    while not Path(path).exists():
        time.sleep(0.01)


class Trial:
    """Node `i` of those added gets seat `i + 1`, and groups are runs of neighbours."""

    def __init__(self, folder, sites=1, block_time=None):
        self.folder = folder
        self.network = LocalNetwork(folder, Identity(), sites, block_time)
        self.network.start()
        self.members = Members(self.network, folder, folder)
        self.chain, self.nodes = self.members.client.signer, self.members.nodes

    def launch(self, nodes, settings=None, **options):
        """Adds the nodes and starts a task."""
        self.add_nodes(nodes, settings, **options)
        return self.start_task()

    def add_nodes(self, nodes, settings=None, *, data=None, partition="iid", site=None):
        """`nodes` is a count, or each node's NodeParts (None for an honest one). `site` gives a node's extra fields."""
        all_parts = [None] * nodes if isinstance(nodes, int) else nodes
        wanted = TaskSettings().changed(SMALL | (settings or {}))
        self.division = divide(wanted, data or source_from_arrays(*blobs()), None, None, partition, len(all_parts))
        spots, plans = lay_out(len(all_parts), wanted.groups.count or 1, 0), []
        for index, parts in enumerate(all_parts):
            path = self.division.shares[index].write(self.folder / f"data-{len(self.nodes) + index}")
            fields = {
                "datasets": {wanted.dataset: Dataset(path=path, publishers=("*",), open_updates=True)},
                "trust": {"publishers": [self.chain.identity.address]},
                **spots[index]._asdict(),
                **(site(index) if site else {}),
            }
            plans.append(NodePlan(fields, parts or NodeParts()))
        return self.members.add_nodes(plans)

    def start_task(self, settings=None):
        self.draft = draft_task(self.division.settings.changed(settings or {}), self.division.validation)
        client = self.members.client
        number = client.open(self.draft)
        client.group(number)
        self.task = client.reader.state.task(number)
        self.key = client.store(self.task).keys.current
        return self.task

    def wait(self, is_met):
        """Nothing that dies meanwhile is started again."""
        self.chain.reader.follow_until(is_met)

    def finish(self):
        self.wait(lambda: self.task.is_over)
        return self.task

    def store(self, task=None):
        """A new one each time, so that nothing is served from memory."""
        known = self.members.client.store(self.chain.reader.refresh().task((task or self.task).number))
        return TaskStore(self.members.kubo, known.keys, known.specification)

    def client_of(self, identity):
        return Client(self.network.connection, key=identity, ipfs=self.members.kubo.url)

    def seats_on_chain(self, task):
        seats = self.chain.reader.refresh().task(task).seats
        return [self.chain.view("GlobalAggregation", "seatAt", task, seat) for seat in seats]

    def model(self, version):
        return self.store().model(*self.task.versions[version].model)

    def audit(self, **options):
        trust = CodeTrust(publishers=(self.task.publisher,))
        return audit(self.network.connection, self.task.number, self.store, trust, **options)

    def logs(self):
        return "".join(f"--- {node.name}\n{node.log.read_text()}" for node in self.nodes if node.log.exists())

    def close(self):
        self.members.stop()
        self.network.stop()
        print(self.logs())
