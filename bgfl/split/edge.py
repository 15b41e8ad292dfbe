"""The edge server's door: which devices are connected, giving them orders, and helping them."""

import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self, TypeVar

from bgfl.protocol.errors import InputError, ProtocolError, UnavailableError
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.traffic import Meter, unmetered
from bgfl.split.config import MOST_DEVICES, EdgeConfig, address_of
from bgfl.split.helper import Helper
from bgfl.split.messages import Borrow, Busy, Done, Echo, Hello, Order, Ready
from bgfl.split.wire import Listener, Station, Wire

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")


class DeviceLine:
    """One connection of one device. A device that comes back has a new line, and knows nothing of any task."""

    def __init__(self, connection: Wire, hello: Hello, count: Callable[[int], None]) -> None:
        self.name, self.share_labels = connection.peer, hello.share_labels
        self.address = address_of(connection.host, hello.port) if hello.port else None
        self.ended = threading.Event()
        self._connection, self._count = connection, count
        self._turn = threading.Lock()

    def ask(self, order: Order, tensors: Tensors | None = None) -> tuple[Done, Tensors]:
        """A device does one thing at a time, so the orders of several tasks queue here."""
        with self._turn:
            try:
                self._connection.send(order, tensors)
                answer: Busy | Done = Busy()
                while isinstance(answer, Busy):
                    answer, returned = self._connection.receive(Busy, Done)
            except UnavailableError, ProtocolError:
                self.ended.set()
                raise
        self._count(answer.neighbour_bytes)
        return answer, returned


class EdgeServer:
    def __init__(self, config: EdgeConfig, meter: Meter = unmetered) -> None:
        self.config = config
        self._count = partial(meter, "site")
        self._station = Station(config.key)
        self.helper = Helper(self.dial)
        self._lines: dict[str, DeviceLine] = {}
        self._changed = threading.Condition()
        self._listener = Listener(self._station, config.listen, self._attend, self._count)
        self.port = self._listener.port

    def lines(self, wait: float = 0) -> list[DeviceLine]:
        """Those of the connected devices, in the order of their names, once all are there or the wait is over."""

        def connected() -> list[DeviceLine]:
            return [line for name in self.config.names if (line := self._lines.get(name)) and not line.ended.is_set()]

        with self._changed:
            self._changed.wait_for(lambda: len(connected()) == len(self.config.names), wait)
            return connected()

    def dial(self, helper: str, address: str | None, patience: float) -> Wire:
        if address is None:
            raise ProtocolError(f"{helper} does not serve as a helper")
        return self._station.connect(address, helper, patience, self._count)

    def close(self) -> None:
        self._listener.close()
        for line in self.lines():
            line.ended.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _attend(self, connection: Wire) -> None:
        if connection.peer not in self.config.names:
            log.warning("turned away the device '%s', which devices.names does not list", connection.peer)
            raise InputError(f"'{connection.peer}' is not among devices.names in the site file")
        request, tensors = connection.receive(Hello, Borrow, Echo)
        if not isinstance(request, Hello):
            self.helper.serve(connection, request, tensors)
            return
        connection.wait_up_to(self.config.silence)
        connection.send(Ready())
        line = DeviceLine(connection, request, self._count)
        with self._changed:
            if earlier := self._lines.get(line.name):
                earlier.ended.set()
            self._lines[line.name] = line
            self._changed.notify_all()
        log.info("device %s has connected", line.name)
        line.ended.wait()


def at_once[T, R](call: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(MOST_DEVICES, "device") as pool:
        return list(pool.map(call, items))
