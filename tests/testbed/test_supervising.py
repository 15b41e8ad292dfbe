from types import SimpleNamespace

import pytest

from bgfl.protocol.errors import UnavailableError
from bgfl.services.supervising import Supervisor


class Doomed:
    running, starts = False, 0

    def start(self):
        self.starts += 1

    def stop(self):
        pass


def test_a_run_restarts_a_process_five_times_and_then_names_the_logs(tmp_path):
    supervisor, process = Supervisor(give_up_to=tmp_path), Doomed()
    supervisor.watch("node-01", process)
    with pytest.raises(UnavailableError, match=f"node-01 has died 6 times; see the logs in {tmp_path}"):
        for _ in range(6):
            supervisor.revive()
    assert process.starts == 5


def test_a_service_is_never_given_up_on(monkeypatch):
    clock = iter(range(0, 10_000, 20))
    monkeypatch.setattr("bgfl.services.supervising.time", SimpleNamespace(monotonic=lambda: next(clock)))
    supervisor, process = Supervisor(), Doomed()
    supervisor.watch("IPFS", process)
    for _ in range(20):
        supervisor.revive()
    assert 6 < process.starts < 20, "the pause grows to longer than the time between two looks"
    assert supervisor.dead == ["IPFS"]
