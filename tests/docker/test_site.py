"""deploy/site.compose.yml on a real engine, by the commands in its comments. It needs the image `bgfl`."""

import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from ipaddress import ip_network

import docker
import pytest

from bgfl.keys.identity import Identity
from bgfl.keys.keystore import save_identity
from bgfl.services.host import Host
from bgfl.services.invitations import invitation_to
from bgfl.services.supervising import Supervisor
from tests.harness import ROOT
from tests.sites.hosted import eventually, typed
from tests.sites.tables import write_table

pytestmark = [pytest.mark.docker, pytest.mark.timeout(900)]
FILE = ROOT / "deploy" / "site.compose.yml"
OWNER = os.getuid() or 1234
TASK = 'dataset = "machines"\ndata.target = "kind"\nstop.rounds = 2\n'


def test_three_sites_in_containers_join_and_train_with_no_published_port(tmp_path):
    engine, prefix = docker.from_env(), f"bgfl-test-{secrets.token_hex(4)}"
    bridge = engine.networks.get("bridge").attrs["IPAM"]["Config"][0]
    address = bridge.get("Gateway") or str(ip_network(bridge["Subnet"])[1])  # this machine, to containers alone
    _, join, up, doctor = re.findall(r"(?m)^#   (.*)", FILE.read_text())
    (password := tmp_path / "password").write_text("typed")
    environment = os.environ | {"BGFL_USER": f"{OWNER}:{OWNER}", "BGFL_PASSWORD_FILE": str(password)}
    homes = [tmp_path / f"{prefix}-{name}" for name in ("one", "two", "three")]

    def run(home, line):
        result = subprocess.run(line.split(), cwd=home, env=environment, input="", capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    with ExitStack() as stack:
        save_identity(tmp_path / "admin.json", admin := Identity(), "")
        (host := Host(tmp_path, address, address, 18545, 14001)).set_up(admin)
        invitation, accounts = invitation_to(host.start(stack.enter_context(Supervisor()))), []
        for home in homes:
            home.mkdir()
            os.chown(home, OWNER, -1)
            shutil.copy(FILE, home / "compose.yml")
            write_table(home / "machines.csv")
            stack.callback(run, home, "docker compose down")
            stack.callback(lambda home=home: print(run(home, "docker compose logs --tail=30")))
            line = join.replace("INVITATION", invitation).replace("NAME", home.name)
            accounts.append(run(home, line + "".join(f" --publisher {each}" for each in accounts[:1])).split()[-1])
            run(home, up)
        eventually(lambda: "waiting for the founder" in run(homes[0], "docker compose logs"))
        typed(tmp_path, f"consortium admit {' '.join(accounts)} --role node --role publisher")
        eventually(lambda: all("is ready" in run(home, "docker compose logs") for home in homes))

        (homes[0] / "task.toml").write_text(TASK)
        status = json.loads(run(homes[0], "docker compose exec site bgfl publish task.toml --wait --json"))
        assert (status["state"], status["nodes"]) == ("finished", 3)
        assert run(homes[1], doctor).count("its node answers through the relay") == 3
        containers = engine.containers.list(filters={"name": prefix})
        assert len(containers) == 3 and not any(each.ports for each in containers)
