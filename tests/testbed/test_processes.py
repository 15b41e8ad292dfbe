import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

from bgfl.protocol.errors import UnavailableError
from bgfl.services.processes import Child
from tests.testbed.support import ADMIN, assert_all_end

SERVICES = f"""
import os, pathlib, signal
from bgfl.services.gateway import LocalChain
from bgfl.services.kubo import Kubo

with LocalChain(pathlib.Path("chain"), "{ADMIN.address}"), Kubo(pathlib.Path("ipfs")) as kubo:
    os.kill(kubo.pid, signal.SIGSTOP)
    print(flush=True)
    input()
"""
FORK = """
import os, pathlib
from bgfl.services.processes import Child

child = Child("sleep", ["sleep", "600"], pathlib.Path("log"))
if os.fork() == 0:
    print(flush=True)
input()
"""


@contextlib.contextmanager
def parent_running(script, folder, *arguments):
    """Yields the process, once it has printed a line, and all that it has started."""
    (folder / "parent.py").write_text(script)
    with subprocess.Popen(
        [sys.executable, "parent.py", *arguments],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as parent:
        try:
            assert parent.stdout.readline()
            yield parent, psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.kill()


def shell(script, folder):
    return Child("the script", ["sh", "-c", script], folder / "log")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_service_outlives_its_parent_even_when_paused(tmp_path, ending):
    with parent_running(SERVICES, tmp_path) as (parent, started):
        assert {"anvil", "ipfs"} <= {process.name() for process in started}
        parent.send_signal(ending)
        assert_all_end(started)


def test_a_fork_does_not_keep_its_parents_children_alive(tmp_path):
    with parent_running(FORK, tmp_path) as (parent, started):
        parent.kill()
        assert_all_end([process for process in started if os.getsid(process.pid) != os.getsid(0)])


def test_stop_kills_a_program_that_ignores_the_request_and_all_that_it_started(tmp_path):
    child = shell("trap '' TERM; sleep 600 & echo ready; wait", tmp_path)
    child.wait_for("ready")
    started = psutil.Process(child.pid).children(recursive=True)
    child.stop(grace=0.05)
    assert child.wait() == -signal.SIGKILL
    assert_all_end(started)


def test_a_program_that_fails_is_reported_by_its_last_line(tmp_path):
    shell("echo ready", tmp_path).wait()  # an earlier run's output must not count
    with pytest.raises(UnavailableError, match=r"^the script could not start: no luck \(log: "):
        shell("echo starting; echo no luck >&2; exit 3", tmp_path).wait_for("ready")


def test_a_program_that_is_never_ready_is_stopped(tmp_path):
    child = shell("sleep 600", tmp_path)
    with pytest.raises(UnavailableError, match=r"not ready after 0\.05 s"):
        child.wait_for("ready", timeout=0.05)
    assert not child.running


def test_stopped_children_leave_no_open_files(tmp_path):
    before = psutil.Process().num_fds()
    for _ in range(20):
        shell("true", tmp_path).stop()
    assert psutil.Process().num_fds() < before + 20
