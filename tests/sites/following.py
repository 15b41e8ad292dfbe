"""Following a guide word for word, with each of its machines in a network namespace."""

import csv
import os
import re
import sys
from pathlib import Path

import numpy as np

from bgfl.services import tools
from bgfl.services.processes import Child
from tests.harness import ROOT
from tests.sites.machines import Lan

SITES = ("alpha", "beta", "gamma")
# The machines have no SSH server, and their home folders lie side by side.
SCP = 'scp() { cp "$1" "../${2%:}/"; }'


class Reader:
    """Types each of the guide's blocks where its first line says. For a word in capitals it pastes what was printed."""

    def __init__(self, guide, folder, **lines):
        for tool in ("anvil", "ipfs"):
            tools.find(tool)  # the machines reach no registry
        self.blocks = re.findall(r"(?s)```sh\n(# On .*?)```", guide.read_text())
        self.addresses = dict(re.findall(r"(?m)^\| (\w+) \| ([\d.]+) \|", guide.read_text()))
        self.lan = Lan(self.addresses, **lines)
        self.homes = {name: folder / address for name, address in self.addresses.items()}
        self.profiles, self.terminals, self.left_running = dict.fromkeys(self.addresses, SCP), [], {}
        self.environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
        self.folder, self.pasted, self.commands = folder, {}, 0
        for home in self.homes.values():
            home.mkdir()

    def follow(self, block):
        where, how, text = re.match(r"(?s)# On (every \w+|\w+),? ?(.*?)\n(.*)", block).groups()
        names = SITES if where.startswith("every") else [where]
        self.commands += len(names) * len(re.sub(r"(?s)<<END.*?END", "", text).splitlines())
        if how == "in every terminal":
            self.profiles[where] += f"\n{text}"
        elif how == "left running":
            self.leave_running(names, text)
        else:
            assert not how
            for terminal in [self.type(name, text) for name in names]:
                assert terminal.wait() == 0, terminal.output()
                if text.startswith("bgfl join"):
                    self.pasted.setdefault(terminal.name.upper(), terminal.output().split()[-1])

    def leave_running(self, names, text):
        for name in names:
            self.left_running[name, " ".join(text.split()[1:3])] = self.type(name, f"exec {text}")
        for terminal in self.terminals[-len(names) :]:
            terminal.wait_for("is ready", 200)
            if "consortium host" in text:
                self.pasted["INVITATION"] = terminal.wait_for(r"bgfl://\S+\n")[0].strip()

    def type(self, name, text):
        text = re.sub(r"\b[A-Z]+\b", lambda word: self.pasted.get(word[0], word[0]), text)
        script = f"cd '{self.homes[name]}'\n{self.profiles[name]}\n{text}"
        command, log = [*self.lan.machines[name].enter, "bash", "-euc", script], f"terminal-{len(self.terminals)}.log"
        self.terminals.append(Child(name, command, self.folder / log, self.environment))
        return self.terminals[-1]

    def ask(self, name, text, code=0):
        terminal = self.type(name, text)
        assert terminal.wait() == code, terminal.output()
        return terminal.output()

    def stop_all(self):
        while self.left_running:
            terminal = self.left_running.popitem()[1]
            terminal.stop(grace=30)
            assert terminal.wait() == 0 and "Traceback" not in terminal.output(), terminal.output()

    def close(self):
        for terminal in reversed(self.terminals):
            terminal.stop(grace=0)
        for terminal in self.terminals:
            print(f"--- {terminal.name}\n{terminal.output()[-6000:]}")
        self.lan.close()


def write_rows(path, seed, count=300, last_row=()):
    random = np.random.default_rng(seed)
    heat, wear = random.normal(300, 5, count), random.uniform(0, 200, count)
    failures = np.where((heat - 300) / 5 + (wear - 100) / 58 > 0, "yes", "no")
    rows = zip(heat, wear, random.choice(["turret-lathe", "planer"], count), failures, strict=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(filter(None, [("heat", "wear", "kind", "failure"), *rows, last_row]))
    return failures


def accuracy(predictions, truth):
    with predictions.open() as file:
        return np.mean(np.array([row["prediction"] for row in csv.DictReader(file)]) == truth)
