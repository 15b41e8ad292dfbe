"""The systemd unit. No test starts it, since that would change the machine."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import ROOT


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    text = (ROOT / "deploy" / "bgfl-site.service").read_text()
    (unit := tmp_path / "bgfl-site.service").write_text(
        text.replace("/opt/bgfl/venv/bin", str(Path(sys.executable).parent))
    )
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0 and unit.name not in result.stderr, result.stderr
