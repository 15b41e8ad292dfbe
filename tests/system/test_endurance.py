import psutil
import pytest

GROUP_SIZE = 3


def open_files(process, is_node):
    """Those that it holds whatever its office, and its members' connections to it."""
    connections = process.net_connections() if is_node else []
    ports = {each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN}
    members = sum(bool(each.raddr) and each.laddr.port in ports for each in connections)
    return process.num_fds() - members, members


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_memory_and_open_files_stay_flat_over_500_rounds(trial):
    """From round 50 to round 550. Leaders change in between, and a leader holds a connection for each member."""
    task = trial.launch(2 * GROUP_SIZE, {"groups.count": 2, "stop.rounds": 1000})
    processes = {each.name: psutil.Process(each.pid) for each in trial.nodes}
    processes["gateway"] = psutil.Process(trial.network.chain.pid)

    def usage_at(first_round):
        """A request in flight holds a file for a moment, so files are those that stay open for ten rounds."""
        seen = {name: [] for name in processes}
        for number in range(first_round, first_round + 10):
            trial.wait(lambda number=number: task.round >= number)
            for name, process in processes.items():
                seen[name].append(open_files(process, name != "gateway"))
        assert all(min(members for _, members in counts) < GROUP_SIZE for counts in seen.values())
        return {name: (process.memory_info().rss >> 20, min(seen[name])[0]) for name, process in processes.items()}

    early, late = usage_at(50), usage_at(550)
    print("MiB and open files:", early, late, sep="\n")
    for name in processes:
        assert all(after <= 1.1 * before for before, after in zip(early[name], late[name], strict=True)), name
