import os
import subprocess
import sys

import psutil
import pytest

from tests.testbed.support import assert_all_end

PROGRAM = """
import os, pathlib, shutil, signal, sys, time
import psutil
from bgfl.testbed.forking import Fork, warm_up_as_twin

def report():
    print(known, [pathlib.Path(file.path).name for file in psutil.Process().open_files()])

def fail():
    raise KeyError("a bug")

def finish(job, log):
    fork = Fork("node", job, pathlib.Path(log))
    while fork.running:
        time.sleep(0.01)

known, private = "imports", open("private", "w")
warm_up_as_twin()
known = "rows"
finish(report, "report.log")
finish(fail, "fail.log")
shutil.rmtree(os.environ["TMPDIR"])
finish(report, "later.log")
paused = Fork("paused", signal.pause, pathlib.Path("paused.log"))
while not pathlib.Path("paused.log").exists():
    time.sleep(0.01)
os.kill(paused.pid, signal.SIGSTOP)
print(flush=True)
input()
"""
BROKEN = """
import pathlib, signal
from bgfl.testbed.forking import Fork

Fork("node", signal.pause, pathlib.Path("log"))
"""


@pytest.fixture(scope="module")
def ended(tmp_path_factory):
    """The program's folder and all the processes that it had started, once it has been killed."""
    folder = tmp_path_factory.mktemp("forks")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path_factory.mktemp("temporary"))}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], cwd=folder, env=environment, **pipes) as program:
        assert program.stdout.readline()
        started = psutil.Process(program.pid).children(recursive=True)
        program.kill()
    return folder, started


def test_a_twins_forks_hold_nothing_that_the_program_read_later_and_none_of_its_files(ended):
    assert (ended[0] / "report.log").read_text() == "imports ['report.log', 'report.log']\n"


def test_a_node_can_be_started_again_once_the_temporary_folder_is_gone(ended):
    assert (ended[0] / "later.log").read_text().startswith("imports")


def test_a_fork_that_fails_leaves_its_traceback(ended):
    assert "KeyError: 'a bug'" in (ended[0] / "fail.log").read_text()


def test_neither_the_server_nor_a_paused_fork_outlives_a_killed_program(ended):
    assert len(ended[1]) == 2
    assert_all_end(ended[1])


def test_a_fork_server_that_cannot_start_says_why(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('no PyTorch here')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", BROKEN], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode and "no PyTorch here" in done.stderr and "node could not start" in done.stderr
