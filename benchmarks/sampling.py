"""Memory and processor time of a tree of processes, for a few per cent of one core.

Reading PSS walks every page of a process, so it is done only as often as that budget allows. Between two readings,
the change in each process's anonymous memory, which is cheap to read, is added to its last PSS.
"""

import os
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_PSS_BUDGET, _TICK_BUDGET = 0.03, 0.02
_SHORTEST_TICK_SECONDS, _SHORTEST_READING_SECONDS = 0.03, 0.2
_PAGE_MIB = os.sysconf("SC_PAGE_SIZE") / 2**20
_CLOCK_TICKS = os.sysconf("SC_CLK_TCK")


@dataclass
class _Process:
    """Memory is in MiB. `offset` is PSS less anonymous memory, at the last reading."""

    kind: str
    offset: float = 0
    peak_rss: float = 0
    cpu_seconds: float = 0


class Sampler:
    def __init__(self, root: int) -> None:
        self.peak_pss = 0.0
        self.own_seconds = 0.0
        self._root = psutil.Process(root)
        self._seen: dict[int, _Process] = {}
        self._live: list[int] = []
        self._next_reading = 0.0

    def sample(self) -> float:
        """Returns the seconds until it should be called again."""
        began = time.thread_time()
        if time.monotonic() >= self._next_reading:
            self._read_pss()
            pause = max(_SHORTEST_READING_SECONDS, (time.thread_time() - began) / _PSS_BUDGET)
            self._next_reading = time.monotonic() + pause
        tick_began = time.thread_time()
        self.peak_pss = max(self.peak_pss, sum(map(self._follow, self._live)))
        self.own_seconds += time.thread_time() - began
        return max(_SHORTEST_TICK_SECONDS, (time.thread_time() - tick_began) / _TICK_BUDGET)

    def largest_rss(self) -> dict[str, float]:
        """The peak of the largest process of each kind."""
        by_size = sorted(self._seen.values(), key=lambda process: process.peak_rss)
        return {process.kind: process.peak_rss for process in by_size}

    def cpu_seconds(self) -> dict[str, float]:
        """By kind. It misses whatever a process did after it was last seen."""
        totals: Counter[str] = Counter()
        for process in self._seen.values():
            totals.update({process.kind: process.cpu_seconds})
        return dict(totals)

    def _read_pss(self) -> None:
        self._live = []
        for child in self._root.children(recursive=True):
            with suppress(OSError, psutil.Error):
                sizes = dict(re.findall(r"^(\w+): +(\d+) kB", _proc(child.pid, "smaps_rollup"), re.MULTILINE))
                if sizes:
                    process = self._seen.setdefault(child.pid, _Process(""))
                    process.kind = _kind(child)
                    # Like statm, 'Anonymous' counts a page that forks share in each of them.
                    process.offset = (int(sizes["Pss"]) - int(sizes["Anonymous"])) / 1024
                    self._live.append(child.pid)

    def _follow(self, pid: int) -> float:
        """Its PSS now."""
        try:
            pages, times = _proc(pid, "statm").split(), _proc(pid, "stat").rpartition(")")[2].split()
        except OSError:
            return 0
        process, resident, from_files = self._seen[pid], int(pages[1]) * _PAGE_MIB, int(pages[2]) * _PAGE_MIB
        process.peak_rss = max(process.peak_rss, resident)
        process.cpu_seconds = (int(times[11]) + int(times[12])) / _CLOCK_TICKS
        return max(0, process.offset + resident - from_files) if resident else 0


def _proc(pid: int, name: str) -> str:
    descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    try:
        return os.read(descriptor, 4096).decode()
    finally:
        os.close(descriptor)


def _kind(process: psutil.Process) -> str:
    """BGFL's Python processes are told apart by the log that they write to."""
    if Path(f"/proc/{process.pid}/fd/1").readlink().name.startswith("node-"):
        return "node"
    return "gateway" if "bgfl.services.sequencer" in process.cmdline() else process.name()
