"""Running one system in namespaces of its own: its network is loopback alone, and its processes end together.

Flower and Ray call out by default, so they are also told not to. BGFL is run in the same way.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.sampling import Sampler
from bgfl.protocol.errors import UnavailableError

_ISOLATED = (
    *("setpriv", "--pdeathsig", "KILL"),
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
)
_QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "TPU_ACCELERATOR_TYPE": "none",
    "TPU_NAME": "none",
    "TPU_WORKER_ID": "0",
    "TPU_TOPOLOGY": "none",
}
# Without this file Ray asks cloud metadata services where it is, even with statistics off.
_RAY_CLUSTER = "provider:\n  type: local\n"
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_LONGEST_SECONDS = 900


@dataclass(frozen=True)
class Outcome:
    """Times are on the wall clock, which the measured programs share. `busy_seconds` are the whole machine's."""

    began: float
    ended: float
    busy_seconds: float
    sampler: Sampler


def check_isolation() -> None:
    if sys.platform != "linux" or not all(shutil.which(name, path=_SYSTEM_PATH) for name in ("setpriv", "ip")):
        raise UnavailableError("the benchmarks need Linux, with util-linux and iproute2")
    trial = subprocess.run([*_ISOLATED, "true"], capture_output=True, text=True)
    if trial.returncode:
        raise UnavailableError(f"the benchmarks need user namespaces: {trial.stderr.strip()}")


def run_isolated(script: str, folder: Path, programs: Path, variables: Mapping[str, str]) -> Outcome:
    """Runs a bash script in `folder`, which is also its home, until it has made `result.json` there."""
    result = folder / "result.json"
    (folder / "ray_bootstrap_config.yaml").write_text(_RAY_CLUSTER)
    places = {"HOME": str(folder), "TMPDIR": str(folder), "PATH": f"{programs}:{_SYSTEM_PATH}", "LANG": "C.UTF-8"}
    command, log = [*_ISOLATED, "bash", "-ec", f"ip link set lo up\n{script}"], folder / "output.log"
    with log.open("wb") as output:
        began, was_busy = time.time(), _busy_seconds()
        process = subprocess.Popen(
            command, cwd=folder, env={**variables, **places, **_QUIET},
            stdin=subprocess.DEVNULL, stdout=output, stderr=output,
        )  # fmt: skip
    try:
        sampler = Sampler(process.pid)
        while not result.exists() and process.poll() is None and time.time() < began + _LONGEST_SECONDS:
            time.sleep(sampler.sample())
    finally:
        _end(process)
    if not result.exists():
        last_lines = os.linesep.join(log.read_text(errors="replace").splitlines()[-40:])
        raise UnavailableError(f"it gave no result. Its last output:\n{last_lines}")
    return Outcome(began, result.stat().st_mtime, _busy_seconds() - was_busy, sampler)


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.steal


def _end(process: subprocess.Popen[bytes]) -> None:
    """The kernel ends a whole namespace with its first process, and `unshare` waits for that."""
    if process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for first in psutil.Process(process.pid).children() or [process]:
                first.kill()
    process.wait()
