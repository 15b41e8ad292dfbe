"""The folder of `bgfl up`, and the one background process that runs every part from it."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import psutil
from filelock import FileLock

from bgfl.ipfs.own_stores import list_own_stores
from bgfl.local.files import write_atomically
from bgfl.local.places import CONNECTION
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.services import tools
from bgfl.services.sequencer.journal import require_entries
from bgfl.testbed.standing.keys import Secrets, hand_out_secrets
from bgfl.testbed.standing.plan import CHAIN, PUBLISHER, StandingPlan

_STOP_SECONDS = 30
_POLL_SECONDS = 0.05


class Home:
    """The background process holds a lock for as long as it lives, so no kill can leave a stale sign of life."""

    def __init__(self, path: Path) -> None:
        self.path, self.root, self.logs = path, path / "testbed", path / "logs"
        self._plan, self._alive, self._ready = (self.root / name for name in ("plan.json", "alive", "ready"))
        self._log = self.logs / "testbed.log"

    @property
    def plan(self) -> StandingPlan | None:
        return StandingPlan.from_bytes(self._plan.read_bytes()) if self._plan.exists() else None

    @property
    def is_running(self) -> bool:
        with suppress(FileNotFoundError), self._alive.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """One command at a time starts, stops or changes the testbed."""
        if not self.root.exists() and self.path.exists() and any(self.path.iterdir()):
            raise InputError(f"{self.path} holds other files; point BGFL_HOME at a new folder")
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.mkdir(mode=0o700, exist_ok=True)
        with FileLock(self.root / "command.lock"):
            yield

    def check_chain(self) -> None:
        """A testbed that has once been up must not found another chain."""
        if (self.path / CONNECTION).exists():
            require_entries(self.root / CHAIN / "chain" / "journal")

    def keep(self, plan: StandingPlan) -> None:
        write_atomically(self._plan, plan.to_bytes())
        hand_out_secrets(plan, self.root)

    def start(self) -> None:
        for tool in ("anvil", "ipfs"):
            tools.find(tool)  # here the user sees it being installed
        self._ready.unlink(missing_ok=True)
        self.logs.mkdir(exist_ok=True)
        with self._alive.open("w") as alive, self._log.open("ab") as log:
            fcntl.flock(alive, fcntl.LOCK_EX)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "bgfl", "testbed", "whole", self.path],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.path,
                pass_fds=[alive.fileno()],
                start_new_session=True,
            )
            alive.write(str(process.pid))

    def becomes_ready(self, seconds: float) -> bool:
        give_up = time.monotonic() + seconds
        while not self._ready.exists() and time.monotonic() < give_up:
            if not self.is_running:
                last = self._log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("error: ")
                raise UnavailableError(f"the testbed stopped while it was starting: {last} (log: {self._log})")
            time.sleep(_POLL_SECONDS)
        return self._ready.exists()

    def stop(self) -> None:
        """Every other process ends with this one. A number on file is believed only if that process has the lock."""
        with suppress(psutil.NoSuchProcess):
            process = self._lock_holder()
            process.terminate()
            process.resume()
            give_up = time.monotonic() + _STOP_SECONDS
            while self.is_running:
                if time.monotonic() > give_up:
                    process.kill()
                time.sleep(_POLL_SECONDS)

    def run(self) -> NoReturn:
        """What the background process does."""
        from bgfl.testbed.forking import warm_up_as_twin

        warm_up_as_twin()
        from bgfl.services.supervising import Supervisor
        from bgfl.testbed.standing.founding import start_chain
        from bgfl.testbed.standing.publisher import start_publisher
        from bgfl.testbed.standing.site import start_site

        plan = StandingPlan.from_bytes(self._plan.read_bytes())
        places = {part: (self.root / part, Secrets.of(self.root / part)) for part in plan.parts}
        with Supervisor() as supervisor:
            founding = start_chain(supervisor, plan, *places[CHAIN])
            for site in plan.site_names:
                start_site(supervisor, plan, site, *places[site], founding, lambda node: self.logs / f"{node}.log")
            (folder, secrets), ports = places[PUBLISHER], (plan.port(CHAIN, "rpc"), plan.port(PUBLISHER, "ipfs"))
            start_publisher(supervisor, plan, folder, self.path, secrets, founding.connection, ports)
            list_own_stores(self.path, (plan.url(site, "ipfs") for site in plan.site_names))
            self._ready.touch()
            supervisor.keep_alive(self._log)

    def _lock_holder(self) -> psutil.Process:
        with suppress(ValueError, psutil.AccessDenied):
            process = psutil.Process(int(self._alive.read_text()))
            if os.path.realpath(self._alive) in (file.path for file in process.open_files()):
                return process
        raise UnavailableError(f"a process that this one cannot see or stop is running the testbed in {self.path}")
