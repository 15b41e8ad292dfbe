"""docs/sites.md, followed word for word on three machines."""

import csv
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from bgfl.services import tools
from bgfl.services.processes import Child
from tests.harness import ROOT
from tests.sites.machines import Lan

GUIDE = (ROOT / "docs" / "sites.md").read_text()
ADDRESSES = dict(re.findall(r"(?m)^\| (\w+) \| ([\d.]+) \|", GUIDE))
# The machines have no SSH server, and their home folders lie side by side.
SCP = 'scp() { cp "$1" "../${2%:}/"; }'


class Reader:
    """Types each of the guide's blocks where its first line says."""

    def __init__(self, lan, folder):
        self.lan, self.homes = lan, {name: folder / address for name, address in ADDRESSES.items()}
        self.profiles, self.terminals, self.left_running = dict.fromkeys(ADDRESSES, SCP), [], {}
        for home in self.homes.values():
            home.mkdir()

    def follow(self, block):
        where, how = re.match(r"# On (every machine|\w+),? ?(.*)", block).groups()
        names = list(ADDRESSES) if where == "every machine" else [where]
        if how == "in every terminal":
            self.profiles[where] += f"\n{block}"
        elif how == "left running":
            command = block.partition("\n")[2]
            for name in names:
                self.left_running[name, " ".join(command.split()[1:3])] = self.type(name, f"exec {command}")
            for terminal in self.terminals[-len(names) :]:
                terminal.wait_for("is ready", 200)
        else:
            assert not how
            for terminal in [self.type(name, block) for name in names]:
                assert terminal.wait() == 0, terminal.output()

    def type(self, name, text):
        script = f"cd '{self.homes[name]}'\n{self.profiles[name]}\n{text}"
        environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
        log = self.homes[name] / f"terminal-{len(self.terminals)}.log"
        self.terminals.append(Child(name, [*self.lan.machines[name].enter, "bash", "-euc", script], log, environment))
        return self.terminals[-1]

    def ask(self, name, text):
        terminal = self.type(name, text)
        return terminal.wait(), terminal.output()


@pytest.fixture
def reader(tmp_path):
    for tool in ("anvil", "ipfs"):
        tools.find(tool)  # the machines reach no registry
    lan = Lan(ADDRESSES)
    reader = Reader(lan, tmp_path)
    yield reader
    for terminal in reversed(reader.terminals):
        terminal.stop(grace=0)
        print(f"--- {terminal.name}\n{terminal.output()}")
    lan.close()


def write_rows(path, seed, count=300):
    random = np.random.default_rng(seed)
    heat, wear = random.normal(300, 5, count), random.uniform(0, 200, count)
    failures = np.where((heat - 300) / 5 + (wear - 100) / 58 > 0, "yes", "no")
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("heat", "wear", "failure"), *zip(heat, wear, failures, strict=True)])
    return failures


def test_three_organisations_get_from_nothing_to_a_model(reader):
    alpha, beta, gamma = reader.homes.values()
    for seed, home in enumerate((alpha, beta, gamma)):
        write_rows(home / "machines.csv", seed, 1500)
    write_rows(beta / "validation.csv", 3)
    truth = write_rows(beta / "new.csv", 4)

    for block in re.findall(r"(?s)```sh\n(.*?)```", GUIDE):
        reader.follow(block)

    with (beta / "predictions.csv").open() as file:
        assert np.mean(np.array([row["prediction"] for row in csv.DictReader(file)]) == truth) > 0.9
    assert json.loads((gamma / "consortium.json").read_text())["rpc"] == "https://192.0.2.1:8545"
    credits = json.loads(reader.ask("gamma", "bgfl credits 1 --json")[1])
    assert {each["name"] for each in credits if {"helpful", "neutral"} & each["verdicts"].keys()} == set(ADDRESSES)

    _, answer = reader.ask("gamma", "python -c \"import socket; socket.create_connection(('192.0.2.2', 5001))\"")
    assert "Connection refused" in answer, "a site's Kubo takes commands from that site alone"
    passwords = [(home / "password").read_text().strip() for home in (alpha, beta, gamma)]
    assert not any(word in terminal.output() for word in passwords for terminal in reader.terminals)

    assert reader.ask("alpha", "bgfl consortium revoke gamma --key admin.json")[0] == 0
    revoked = reader.left_running.pop(("gamma", "node site.toml"))
    assert revoked.wait() == 2 and "revoked" in revoked.output()
    for terminal in reversed(reader.left_running.values()):
        terminal.stop(grace=30)
        assert terminal.wait() == 0, terminal.output()
