"""How many round trips distance adds to a round of W2: `python -m tests.sites.round_trips`.

Its 16 nodes are dealt to three sites, each a network namespace with its own Kubo. The chain is at the first.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.workloads import W2, write_data
from bgfl.chain.client import ADMISSION_FUNDS, Chain
from bgfl.chain.deploy import deploy
from bgfl.chain.membership import admit
from bgfl.chain.state import Role
from bgfl.client.client import Client
from bgfl.keys.cards import Card
from bgfl.keys.identity import Identity
from bgfl.node.daemon import Node
from bgfl.node.site import Dataset, Site
from bgfl.services.gateway import LocalChain
from bgfl.services.kubo import SWARM_KEY_BYTES, Kubo
from bgfl.testbed.forking import Fork, warm_up_as_twin
from bgfl.testbed.layout import lay_out
from tests.sites.machines import Lan

ADDRESSES = {f"site-{number}": f"192.0.2.{number}" for number in (1, 2, 3)}
ROUND_TRIP, GROUPS = 0.05, 4
TASK = {
    "model": {"kind": W2.kind, "hidden": W2.widths[1:-1]},
    "data": {"kind": "classification", "scale": False, "balance": False},
    "training": {name: getattr(W2, name) for name in ("epochs", "batch_size", "optimizer", "learning_rate")},
    "stop": {"rounds": W2.rounds},
}


@contextmanager
def inside(machine):
    """For this thread, and for what it starts. `machine` is the id of a process there."""
    with Path("/proc/thread-self/ns/net").open("rb") as here, Path(f"/proc/{machine}/ns/net").open("rb") as there:
        os.setns(there)
        try:
            yield
        finally:
            os.setns(here)


def serve(machine, site, connection, identity):
    with inside(machine):
        Node(site, connection, identity).run()


def seconds_a_round(folder, machines):
    """From the end of the first round, which holds the start-up."""
    warm_up_as_twin()
    write_data(W2, folder)
    hosts, admin, swarm_key, kubos = list(ADDRESSES.values()), Identity(), os.urandom(SWARM_KEY_BYTES), []
    with ExitStack() as stack:
        chain = stack.enter_context(LocalChain(folder / "chain", admin.address, hosts[0], private_network=True))
        for machine, host in zip(machines, hosts, strict=True):
            with inside(machine):
                kubo = stack.enter_context(Kubo(folder / host, swarm_key, swarm_host=host))
                for earlier in kubos:
                    kubo.connect(earlier.peer)
                kubos.append(kubo)
        connection, keys = deploy(chain.url, admin), [Identity() for _ in range(W2.nodes)]
        client = Client(connection, key=Identity(), ipfs=kubos[0].url)
        admit(Chain(connection, admin), [Card.of(client.identity, "publisher")], Role.PUBLISHER, ADMISSION_FUNDS)
        cards = [Card.of(key, f"node-{at:02}") for at, key in enumerate(keys)]
        admit(Chain(connection, admin), cards, Role.NODE, ADMISSION_FUNDS)
        for at, (key, spot) in enumerate(zip(keys, lay_out(W2.nodes, GROUPS, 0), strict=True)):
            where, rows = at * len(hosts) // W2.nodes, folder / f"node-{at}.npz"
            datasets = {"default": Dataset(path=rows, publishers=("*",), open_updates=True)}
            place = {"folder": folder / f"node-{at}", "ipfs": kubos[where].url, "host": hosts[where]}
            job = partial(serve, machines[where], Site(datasets=datasets, **place, **spot._asdict()), connection, key)
            stack.callback(Fork(f"node-{at}", job, folder / f"node-{at}.log").stop)

        client.group(number := client.open(client.draft(TASK, folder / "validation.npz")))
        reached = {}
        status = client.wait(number, lambda task: reached.setdefault(task.round, time.monotonic()))
        assert (status.state, status.nodes, len(status.groups)) == ("finished", W2.nodes, GROUPS), status.reason
        first, last = sorted(reached.keys() - {0})[0], max(reached)
        return (reached[last] - reached[first]) / (last - first)


def measure(round_trip):
    """A packet crosses two machines' lines each way."""
    with closing(Lan(ADDRESSES, far=ADDRESSES, delay=round_trip / 4)) as lan, tempfile.TemporaryDirectory() as folder:
        machines = [str(machine.pid) for machine in lan.machines.values()]
        command = [*lan.machines["site-1"].enter, sys.executable, "-m", __spec__.name, folder, *machines]
        return float(subprocess.check_output(command))


if __name__ == "__main__":
    if len(sys.argv) > 2:
        print(seconds_a_round(Path(sys.argv[1]), sys.argv[2:]))
    else:
        pairs = [(measure(0), measure(ROUND_TRIP)) for _ in range(2)]
        for near, far in pairs:
            print(f"A round takes {near:.2f} s with no delay, and {far:.2f} s with {ROUND_TRIP * 1000:.0f} ms.")
        print(f"That is {statistics.mean(far - near for near, far in pairs) / ROUND_TRIP:.0f} round trips more.")
