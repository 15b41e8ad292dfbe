"""A consortium's host and sites with no open port, on loopback."""

import time
from contextlib import chdir

import psutil
from typer.testing import CliRunner

from bgfl import Client
from bgfl.chain.connection import Connection
from bgfl.cli.main import app
from bgfl.keys.identity import Identity
from bgfl.keys.keystore import save_identity
from bgfl.services.host import Host
from bgfl.services.invitations import invitation_to
from bgfl.services.processes import Child
from bgfl.services.supervising import Supervisor
from tests.harness import ROOT, command, free_ports
from tests.patience import PATIENCE
from tests.sites.tables import write_table

NAMES = ("one", "two", "three")


def eventually(is_met, seconds=PATIENCE):
    give_up = time.monotonic() + seconds
    while not (found := is_met()):
        assert time.monotonic() < give_up
        time.sleep(0.1)
    return found


def typed(folder, line, code=0):
    with chdir(folder):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


class Hosted:
    """Its keys have no passwords, which would take a second each to check."""

    def __init__(self, folder):
        self.folder, self.keys, self.running = folder, {}, {}
        self.ports, self.supervisor, self.home = free_ports(2), Supervisor(), folder / "host"
        save_identity(self.home / "admin.json", admin := Identity(), "")
        self.admin = admin
        self.host().set_up(admin)
        self.start_host()

    def host(self):
        return Host(self.home, "127.0.0.1", "127.0.0.1", *self.ports)

    def start_host(self):
        self.invitation = invitation_to(self.host().start(self.supervisor))

    def stop_host(self):
        self.supervisor.stop()
        self.supervisor = Supervisor()

    def join(self, name, options=""):
        """The first to join may use the others' rows."""
        save_identity((home := self.folder / name) / "key.json", self.keys.setdefault(name, Identity()), "")
        write_table(home / "rows.csv")
        publisher = next(iter(self.keys.values())).address
        typed(
            home, f"join {self.invitation} --name {name} --dataset default=rows.csv --publisher {publisher} {options}"
        )
        file, (port,) = home / "consortium.json", free_ports(1)
        Connection.load(file).model_copy(update={"ipfs": f"http://127.0.0.1:{port}"}).save(file)
        return home

    def admit(self, *names):
        addresses = " ".join(self.keys[name].address for name in names)
        typed(self.home, f"consortium admit {addresses} --role node --role publisher")

    def run(self, name):
        arguments = command("site", self.folder / name / "site.toml")
        environment = {"PYTHONPATH": str(ROOT), "SITE_FOLDER": str(self.folder / name)}
        self.running[name] = Child(name, arguments, self.folder / f"{name}.log", environment)
        return self.running[name]

    def run_three(self):
        for name in NAMES:
            self.join(name)
        self.admit(*NAMES)
        for site in [self.run(name) for name in NAMES]:
            site.wait_for("is ready", 200)

    def node_of(self, name):
        children = psutil.Process(self.running[name].pid).children()
        return next(child for child in children if child.status() != psutil.STATUS_ZOMBIE and "node" in child.cmdline())

    def client(self, name):
        return Client(self.folder / name / "consortium.json")

    def close(self):
        for site in self.running.values():
            site.stop(grace=0)
            print(f"--- {site.name}\n{site.output()[-8000:]}")
        self.stop_host()
