"""Machines for a test: network namespaces on one bridge, with no way out of it."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.sites import slow_lines

FIREWALL = """
table inet firewall {
    chain incoming {
        type filter hook input priority 0; policy drop;
        iif lo accept
        ct state established accept
    }
}
"""


class Namespace:
    """It lasts for as long as this process holds its pipe."""

    def __init__(self, *maker):
        command = [*maker, "sh", "-c", "ip link set lo up && echo made && exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        if self._holder.stdout.readline() != "made\n":
            pytest.skip("cannot make Linux namespaces here")
        self.pid = self._holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]

    @classmethod
    def apart(cls):
        os.environ["PATH"] += "" if shutil.which("ip") else ":/usr/sbin:/sbin"
        if sys.platform != "linux" or not all(map(shutil.which, ("ip", "nsenter", "unshare"))):
            pytest.skip("needs Linux, with iproute2 and util-linux")
        return cls("unshare", "--map-root-user", "--net")

    def ip(self, *commands):
        subprocess.run([*self.enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def drop_incoming_connections(self):
        if not (program := shutil.which("nft") or shutil.which("nft", path="/usr/sbin:/sbin")):
            pytest.skip("needs nftables")
        subprocess.run([*self.enter, program, "--file", "-"], input=FIREWALL, text=True, check=True)

    def close(self):
        self._holder.communicate()


class Lan:
    """The lines of the machines named in `far` delay each frame by `delay` seconds, and lose the share `loss`."""

    def __init__(self, addresses, far=(), delay=0, loss=0):
        self._switch, self.machines, self._lines = Namespace.apart(), {}, None
        self._switch.ip("link add lan type bridge", "link set lan up")
        if far:
            command = [*self._switch.enter, sys.executable, slow_lines.__file__, str(delay), str(loss), *far]
            self._lines = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            assert self._lines.stdout.readline() == "made\n"
        for name, address in addresses.items():
            machine = self.machines[name] = Namespace(*self._switch.enter, "unshare", "--net")
            plug = f"link set {name}-far name eth0" if name in far else f"link add {name} type veth peer name eth0"
            self._switch.ip(f"{plug} netns {machine.pid}", f"link set {name} master lan up")
            machine.ip(f"address add {address}/24 dev eth0", "link set eth0 up")

    def close(self):
        if self._lines:
            self._lines.communicate()
        for namespace in (*self.machines.values(), self._switch):
            namespace.close()
