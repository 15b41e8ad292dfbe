import psutil
import pytest


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_memory_and_open_files_stay_flat_over_500_rounds(trial):
    """From round 50, by when every node has had the chance to lead and to vote, to round 550."""
    task = trial.launch(6, {"groups.count": 2, "stop.rounds": 1000})
    processes = {each.name: psutil.Process(each.pid) for each in trial.nodes}
    processes["gateway"] = psutil.Process(trial.network.chain.pid)

    def usage_at(first_round):
        """A request in flight holds a file, so files are the most seen in ten rounds."""
        files = dict.fromkeys(processes, 0)
        for number in range(first_round, first_round + 10):
            trial.wait(lambda number=number: task.round >= number)
            files = {name: max(files[name], process.num_fds()) for name, process in processes.items()}
        return {name: (process.memory_info().rss >> 20, files[name]) for name, process in processes.items()}

    early, late = usage_at(50), usage_at(550)
    print("MiB and open files:", early, late, sep="\n")
    for name in processes:
        assert all(after <= 1.1 * before for before, after in zip(early[name], late[name], strict=True)), name
