"""A host and three sites that run task after task."""

from contextlib import closing

import psutil
import pytest

from bgfl.protocol.limits import MIB
from bgfl.protocol.settings import TaskSettings
from tests.sites.hosted import NAMES, Hosted, eventually

TASK = TaskSettings().changed({"data.target": "kind", "stop.rounds": 1, "model.hidden": [8], "training.epochs": 1})


def usage(hosted):
    """MiB, threads and open files of each process that lasts."""
    processes = {}
    for name in NAMES:
        site = psutil.Process(hosted.running[name].pid)
        (kubo,) = (child for child in site.children() if child.name() == "ipfs")
        processes |= {f"{name}": site, f"{name}'s node": hosted.node_of(name), f"{name}'s Kubo": kubo}
    for child in psutil.Process().children(recursive=True):
        if child not in processes.values() and child.name() != "sh" and str(hosted.home) in " ".join(child.cmdline()):
            processes[f"the host's {child.name()}"] = child
    return {
        name: (each.memory_info().rss // MIB, each.num_threads(), each.num_fds()) for name, each in processes.items()
    }


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_200_tasks_in_a_row_leave_memory_and_logs_bounded(tmp_path):
    with closing(Hosted(tmp_path)) as hosted:
        hosted.run_three()
        client, seen = hosted.client("one"), {}
        draft = client.draft(TASK, tmp_path / "one" / "rows.csv")
        for count in range(1, 201):
            client.group(number := client.open(draft))
            assert (status := client.wait(number)).state == "finished" and status.nodes == 3
            if count % 50 == 0:
                eventually(lambda: not list(tmp_path.glob("*/node/tasks/*")), 30)
                print(f"After {count} tasks:", seen.setdefault(count, usage(hosted)), flush=True)
        logs = {str(path.relative_to(tmp_path)): path.stat().st_size for path in tmp_path.rglob("*.log")}
        print("Bytes of logs:", logs)

        for name, (memory, threads, files) in seen[50].items():
            late_memory, late_threads, late_files = seen[200][name]
            allowed = 100 if "anvil" in name else 40  # Anvil holds the chain's history
            assert late_memory <= memory + allowed and late_threads <= threads + 10 and late_files <= files + 10, name
        assert not any("has died" in site.output() for site in hosted.running.values())
        assert max(size for name, size in logs.items() if "datastore" not in name) < MIB
