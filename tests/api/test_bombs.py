"""Small uploads that would unpack to gigabytes, sent to a server that may not grow."""

import re
import resource
import subprocess

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import urllib3

from bgfl.protocol.limits import MIB
from tests.harness import ROOT, command
from tests.learning.test_odd_files import far_corners, lying_header, one_long_text
from tests.patience import PATIENCE


def rows_120_million(path):
    with pq.ParquetWriter(path, (part := pa.table({"y": np.zeros(1_000_000, np.int64)})).schema) as writer:
        for _ in range(120):
            writer.write_table(part)


@pytest.mark.long
def test_an_upload_past_the_limit_is_refused_quickly_under_a_memory_cap(standing, tmp_path):
    """The time is the server's own use of the CPU, which other work on the machine does not change."""
    arguments = command("serve", "--port", 0, "--token-file", tmp_path / "token", "--consortium", standing.file)
    with subprocess.Popen(arguments, env={"PYTHONPATH": str(ROOT)}, stderr=subprocess.PIPE, text=True) as server:
        try:
            url, process = re.search(r"http://127.0.0.1:\d+", server.stderr.readline())[0], psutil.Process(server.pid)
            headers = {"Authorization": f"Bearer {(tmp_path / 'token').read_text().strip()}"}

            def upload(path):
                fields = {"task": ("task.toml", 'data.target = "y"'), "validation": (path.name, path.read_bytes())}
                return urllib3.request("POST", f"{url}/v1/tasks", fields=fields, headers=headers, timeout=PATIENCE)

            assert upload(standing.validation).status == 400  # it lacks the target, and loads PyTorch
            process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 256 * MIB,) * 2)
            bombs = {"a.parquet": rows_120_million, "b.parquet": one_long_text, "a.npz": lying_header}
            for name, write in (bombs | {"a.xlsx": far_corners}).items():
                write(tmp_path / name)
                before, reply = sum(process.cpu_times()[:2]), upload(tmp_path / name)
                print(name, f"{(seconds := sum(process.cpu_times()[:2]) - before):.2f} s")
                assert reply.status in (400, 413) and "the limit for a file of its size" in reply.json()["detail"]
                assert seconds < 2
        finally:
            server.terminate()
