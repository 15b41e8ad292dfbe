"""The testbed's publisher: its Kubo, the API, the files that its user needs, and the demo task."""

import sys
from contextlib import suppress
from pathlib import Path

import urllib3

from bgfl.chain.abi import RevertError
from bgfl.chain.connection import Connection
from bgfl.chain.state import Role
from bgfl.client.client import Client
from bgfl.keys.keystore import save_identity
from bgfl.local.files import PRIVATE, write_atomically
from bgfl.local.places import CONNECTION
from bgfl.publisher.seating import is_ready_to_group
from bgfl.services.processes import Child, Service
from bgfl.services.site_kubo import SiteKubo
from bgfl.services.supervising import Supervisor
from bgfl.testbed.standing.datasets import DEMO, stock_kit_with_demo, task_of
from bgfl.testbed.standing.keys import Secrets
from bgfl.testbed.standing.plan import LOOPBACK, PUBLISHER, StandingPlan

_KEY, _TOKEN = "publisher.json", "token"
_INDEXING_SECONDS = 600


def start_publisher(
    supervisor: Supervisor,
    plan: StandingPlan,
    folder: Path,
    kit: Path,
    secrets: Secrets,
    connection: Connection,
    user_ports: tuple[int, int],
    ipfs_host: str = LOOPBACK,
) -> None:
    """`kit` gets what the user needs, who reaches the chain and this Kubo on loopback at `user_ports`."""
    identity = secrets.identity(PUBLISHER)
    kubo = SiteKubo(
        folder / "ipfs",
        identity,
        lambda: connection,
        api_host=ipfs_host,
        api_port=plan.port(PUBLISHER, "ipfs"),
        swarm_host=plan.listen,
        swarm_port=plan.port(PUBLISHER, "swarm"),
    )
    supervisor.start("the publisher's IPFS", kubo)
    stock_kit_with_demo(plan, kit)
    if not (kit / _KEY).exists():
        save_identity(kit / _KEY, identity, "")
    write_atomically(kit / _TOKEN, f"{secrets.token()}\n".encode(), PRIVATE)
    rpc, ipfs = (f"http://{LOOPBACK}:{port}" for port in user_ports)
    own = connection.model_copy(update={"swarm": {}, "ipfs": kubo.url, "key": kit / _KEY})
    own.save(folder / CONNECTION)
    own.model_copy(update={"rpc": rpc, "ipfs": ipfs, "key": Path(_KEY)}).save(kit / CONNECTION)
    supervisor.start("the API", _Api(plan, folder, kit))
    _see_demo_started(supervisor, Client(own, key=identity, ipfs=kubo.url), kit)


def _see_demo_started(supervisor: Supervisor, client: Client, kit: Path) -> None:
    """The chain says how far an earlier start got, so the demo is published once, whenever that was killed."""
    consortium = client.reader.refresh()
    if not consortium.tasks:
        draft = client.draft(task_of(kit, DEMO))
        nodes = [member for member in consortium.members.values() if Role.NODE in member.roles]
        client.reader.follow_until(lambda: all(node.endpoint for node in nodes), supervisor.revive)
        client.open(draft)
    client.reader.follow_until(lambda: is_ready_to_group(consortium, consortium.task(1)), supervisor.revive)
    with suppress(RevertError):  # too late, after a long stop: the demo fails, and the testbed need not
        client.group(1)


class _Api(Service):
    def __init__(self, plan: StandingPlan, folder: Path, kit: Path) -> None:
        self._port, self._log = plan.port(PUBLISHER, "api"), folder / "api.log"
        self._options = {
            "host": plan.listen,
            "port": self._port,
            "allow-host": plan.host(PUBLISHER),
            "token-file": kit / _TOKEN,
            "consortium": folder / CONNECTION,
            "key": kit / _KEY,
            "ipfs": f"http://{LOOPBACK}:{plan.port(PUBLISHER, 'ipfs')}",
        }

    def _launch(self) -> Child:
        options = (f"--{name}={value}" for name, value in self._options.items())
        child = Child("the API", [sys.executable, "-P", "-m", "bgfl", "serve", *options], self._log)
        child.wait_until(self._answers, _INDEXING_SECONDS)
        return child

    def _answers(self) -> bool:
        """Whatever it answers: a chain that is down must not hold up the supervisor that restarts it."""
        with suppress(urllib3.exceptions.HTTPError):
            urllib3.request("GET", f"http://{LOOPBACK}:{self._port}/v1/health", retries=False, timeout=5)
            return True
        return False
