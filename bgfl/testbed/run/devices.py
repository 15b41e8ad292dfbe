"""A testbed site's devices, each in a process of its own, and slowing them down."""

import logging
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from bgfl.data.sources import Source
from bgfl.node.site import Dataset
from bgfl.protocol.errors import InputError
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.split_settings import MOVES_LABELS
from bgfl.protocol.trust import CodeTrust
from bgfl.split.certificates import EDGE, key_file
from bgfl.split.config import MOST_DEVICES, DeviceConfig, EdgeConfig
from bgfl.split.device import Device
from bgfl.split.wire import nothing
from bgfl.testbed.forking import Fork
from bgfl.testbed.nodes import NodePlan
from bgfl.testbed.partition import partition

_SLICE_SECONDS = 0.005


class Throttle:
    """Makes a process one core that is `factor` times slower: it idles in proportion to the processor time used."""

    def __init__(self, factor: float) -> None:
        self._factor = factor
        self._lock = threading.Lock()
        self._thread = threading.local()
        self._busy_until = 0.0

    def __call__(self) -> None:
        owed = (time.thread_time() - getattr(self._thread, "paid", 0.0)) * (self._factor - 1)
        owed -= getattr(self._thread, "overslept", 0.0)
        while owed > 0:  # in slices, so that threads take turns
            share, now = min(owed, _SLICE_SECONDS), time.monotonic()
            with self._lock:
                self._busy_until = until = max(now, self._busy_until) + share
            time.sleep(until - now)
            owed -= share + min(_SLICE_SECONDS, time.monotonic() - until)
        self._thread.paid, self._thread.overslept = time.thread_time(), -owed


@dataclass
class DeviceProcess:
    name: str
    config: DeviceConfig
    log: Path
    slowdown: float = 1
    process: Fork | None = None

    def start(self) -> None:
        self.stop()
        self.process = Fork(self.name, replace(self)._serve, self.log)

    def stop(self) -> None:
        if self.process is not None:
            self.process.stop()
            self.process = None

    def _serve(self) -> None:
        Device(self.config, Throttle(self.slowdown) if self.slowdown > 1 else nothing).run()


@dataclass(frozen=True)
class Fleet:
    """Each site's devices. With no `count`, a site has one if the task is split, and otherwise none."""

    count: int | None = None
    slowdown: float = 1
    share_labels: bool = False


@dataclass
class Devices:
    """All the devices of a run. Whoever starts it operates them, so asking for SplitPred 1 or 3 lets labels move."""

    fleet: Fleet
    settings: TaskSettings
    folder: Path
    logs: Path
    processes: list[DeviceProcess] = field(default_factory=list)
    _announced: int = 0

    def __post_init__(self) -> None:
        if not self.count and self.fleet != Fleet(self.fleet.count):
            raise InputError("--slow-devices and --share-labels need devices: add --set split=auto, or --devices N")
        if self.count > MOST_DEVICES:
            raise InputError(f"a site can have {MOST_DEVICES} devices at most")

    @property
    def count(self) -> int:
        return self.fleet.count or int(self.settings.split != "off")

    def equip(self, name: str, plan: NodePlan, share: Source) -> NodePlan:
        """The node's plan with its share of the data dealt out to devices."""
        try:
            parts = partition(share, self.settings.data, "iid", self.count, self.settings.seed)
        except InputError:
            raise InputError(f"{name} has too few rows or units for {self.count} devices") from None
        edge = self.add_site(name, parts, CodeTrust(**plan.site["trust"]))
        dataset = Dataset(publishers=("*",), open_updates=True)
        site = {**plan.site, "datasets": {self.settings.dataset: dataset}, "devices": edge}
        return replace(plan, site=site, parts=replace(plan.parts, announce=partial(_append, self._plans, name)))

    def add_site(self, site: str, parts: Sequence[Source | None], trust: CodeTrust) -> EdgeConfig:
        """A device for each part; one with no part only helps. SplitPred 3 gives a lone device such a neighbour."""
        folder, address = self.folder / f"{site}-devices", f"127.0.0.1:{_reserve_port()}"
        parts = [*parts, None] if self.settings.split == "3" and len(parts) == 1 else parts
        names = [f"device-{number}" for number in range(1, len(parts) + 1)]
        for name, part in zip(names, parts, strict=True):
            config = DeviceConfig(
                edge=address,
                key=key_file(folder, name),
                datasets={} if part is None else {self.settings.dataset: part.write(folder / name)},
                listen="127.0.0.1:0",
                share_labels=self.fleet.share_labels or self.settings.split in MOVES_LABELS,
                trust=trust,
            )
            self.processes.append(DeviceProcess(name, config, self.logs / f"{site}-{name}.log", self.fleet.slowdown))
        return EdgeConfig(listen=address, key=key_file(folder, EDGE), names=tuple(names))

    def news(self) -> list[str]:
        """The plans that edge servers have announced since the last call."""
        lines = self._plans.read_text().split("\n")[self._announced : -1] if self._plans.exists() else []
        self._announced += len(lines)
        return lines

    @property
    def _plans(self) -> Path:
        return self.folder / "plans"

    def __enter__(self) -> Self:
        for process in self.processes:
            process.start()
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.stop()


def _append(path: Path, site: str, sentence: str) -> None:
    logging.info("%s", sentence)
    with path.open("a") as file:
        file.write(f"{site}, {sentence}\n")


def _reserve_port() -> int:
    """A port left in TIME_WAIT is not handed out as a free one, but a server that names it may still take it."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])
