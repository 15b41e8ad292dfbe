import subprocess
import sys

PROGRAM = """
import psutil
from bgfl.testbed.forking import fork, warm_up_as_twin

def report():
    print(known, [file.path for file in psutil.Process().open_files()], flush=True)

known, log = "imports", open("private", "w")
warm_up_as_twin()
known = "rows"
fork("node", report).join()
"""


def test_a_twins_forks_hold_nothing_that_the_program_read_later_and_none_of_its_files(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    result = subprocess.run([sys.executable, "program.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "imports []\n", "")
