"""A device: it holds rows, speaks only to its site, and trains the layers that the edge server's plan gives it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cached_property

from bgfl.data.packages import check_packages
from bgfl.data.rows import Rows
from bgfl.data.site_rows import read_site_rows
from bgfl.learning.learner import Learner
from bgfl.protocol.errors import DataError, InputError, ProtocolError, UnavailableError
from bgfl.protocol.split_settings import MOVES_LABELS
from bgfl.protocol.task import Specification
from bgfl.protocol.tensors import Tensors
from bgfl.split.certificates import EDGE
from bgfl.split.config import DeviceConfig
from bgfl.split.helper import Helper
from bgfl.split.measuring import time_layers, time_link
from bgfl.split.messages import (
    Borrow,
    Busy,
    Done,
    Echo,
    Forget,
    Hello,
    Lend,
    Offer,
    Order,
    Prepare,
    Ready,
    SendLabels,
    TimeLayers,
    TimeLink,
    Train,
)
from bgfl.split.network import LayerRow, learner_for
from bgfl.split.segment import Segment, by_labels, rest_of_model
from bgfl.split.wire import Listener, Station, Wire, failure, nothing

log = logging.getLogger(__name__)

_BUSY_SECONDS = 0.25
_GREETING_SECONDS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


@dataclass
class _Task:
    """Exists only once its code is approved. A device with no rows for it can still help."""

    specification: Specification
    rows: Rows | None
    frozen: Tensors | None = None

    @cached_property
    def learner(self) -> Learner:
        return learner_for(self.specification, self.frozen or {})

    @cached_property
    def network(self) -> LayerRow:
        return LayerRow(self.learner)


class Device:
    """`pause` is called after each piece of work; with it a testbed can make a machine slower than it is."""

    def __init__(self, config: DeviceConfig, pause: Callable[[], None] = nothing) -> None:
        if missing := [path for path in config.datasets.values() if not path.exists()]:
            raise InputError(f"the dataset {missing[0]} does not exist")
        if not config.datasets and not config.listen:
            raise InputError("a device needs [datasets] to train on, or `listen` to help its neighbours")
        self._config, self._station = config, Station(config.key, pause)
        self._helper = Helper(self._dial)
        self._tasks: dict[str, _Task] = {}
        self._neighbour_bytes = 0
        self._edge: Wire | None = None
        self._stopped = threading.Event()

    def run(self) -> None:
        """Returns after `stop`. Waits for an edge server that is away, and raises if the site refuses this device."""
        listener = Listener(self._station, self._config.listen, self._lend) if self._config.listen else None
        hello = Hello(port=listener.port if listener else None, share_labels=self._config.share_labels)
        pause = _FIRST_PAUSE
        try:
            while not self._stopped.is_set():
                try:
                    with self._station.connect(self._config.edge, EDGE, _GREETING_SECONDS) as self._edge:
                        self._edge.send(hello)
                        self._edge.receive(Ready)
                        log.info("connected to the edge server at %s", self._config.edge)
                        pause = _FIRST_PAUSE
                        self._obey(self._edge)
                except UnavailableError as error:
                    if pause == _FIRST_PAUSE and not self._stopped.is_set():
                        log.warning("%s; trying again", error)
                self._stopped.wait(pause)
                pause = min(_LONGEST_PAUSE, 2 * pause)
        finally:
            if listener:
                listener.close()

    def stop(self) -> None:
        self._stopped.set()
        if self._edge:
            self._edge.close()

    def _obey(self, edge: Wire) -> None:
        self._tasks = {}
        edge.wait_up_to(None)
        while not self._stopped.is_set():
            order, tensors = edge.receive(Order)
            work: Future[tuple[Done, Tensors]] = Future()
            threading.Thread(target=self._work, args=(order, tensors, work), name="work", daemon=True).start()
            while not wait([work], _BUSY_SECONDS).done:
                edge.send(Busy())
            if isinstance(error := work.exception(), Exception):
                edge.send(failure(error))
                continue
            done, tensors = work.result()
            edge.send(done.model_copy(update={"neighbour_bytes": self._neighbour_bytes}), tensors)
            self._neighbour_bytes = 0

    def _work(self, order: Order, tensors: Tensors, result: Future[tuple[Done, Tensors]]) -> None:
        try:
            answer = self._carry_out(order, tensors)
            self._station.pause()
        except Exception as error:
            result.set_exception(error)
        else:
            result.set_result(answer)

    def _carry_out(self, order: Order, tensors: Tensors) -> tuple[Done, Tensors]:
        if isinstance(order, Offer):
            self._tasks[order.task] = task = self._accept(order)
            return Done(rows=len(task.rows or ()), claimed=0 if task.rows is None else task.rows.claimed), {}
        task = self._task(order)
        match order:
            case Prepare():
                task.frozen = tensors
            case Forget():
                del self._tasks[order.task]
            case TimeLayers():
                return Done(speed=time_layers(task.network, order, self._station.pause)), {}
            case TimeLink():
                with self._dial(order.helper, order.address, order.patience) as connection:
                    return Done(link=time_link(connection, order.size)), {}
            case SendLabels() if task.rows and self._config.share_labels:
                return Done(), {"y": task.rows.y}
            case Train() if task.rows:
                return Done(), self._train(order, task, task.rows, tensors)
            case _:
                raise ProtocolError(f"it does not take the order {type(order).__name__}")
        return Done(), {}

    def _accept(self, offer: Offer) -> _Task:
        specification = offer.specification
        settings, schema = specification.settings, specification.data_schema
        self._config.trust.check(specification, offer.publisher)
        check_packages(settings.model.packages, specification.code_bytes)
        if (path := self._config.datasets.get(settings.dataset)) is None:
            return _Task(specification, None)
        if settings.split in MOVES_LABELS and not self._config.share_labels:
            raise InputError(f"split = {settings.split} sends labels to the edge server, but share_labels is off")
        try:
            rows = read_site_rows(path, schema, specification.code_bytes)
        except InputError as error:
            log.warning("task '%s': %s", settings.name.encode("unicode_escape").decode(), error)
            raise DataError("its dataset cannot be read or does not fit the task; its log says why") from None
        return _Task(specification, rows)

    def _train(self, job: Train, task: _Task, rows: Rows, weights: Tensors) -> Tensors:
        if job.stop is None:
            trained = task.learner.train(weights, rows, job.seed, job.round)
            task.learner.check_converging(weights, trained, rows)
            return trained
        task.network.check_cut(job.stop)  # the device does not take the edge server's word that its rows are safe
        segment = Segment(task.network, 0, job.stop, weights, job.round)
        with rest_of_model(job, self._dial) as through:
            for x, y in task.network.batches(rows, job.seed):
                segment.learn(x, through(by_labels(task.network.loss, y)))
        return segment.weights()

    def _lend(self, connection: Wire) -> None:
        request, tensors = connection.receive(Lend, Borrow, Echo)
        if not isinstance(request, Lend):
            self._helper.serve(connection, request, tensors)
            return
        if connection.peer != EDGE:
            raise ProtocolError("only the edge server can arrange a loan")
        with self._helper.lend(request, self._task(request).network, tensors) as trained:
            connection.send(Ready())
            connection.wait_up_to(None)
            connection.receive(Done)
            connection.send(Done(), trained.result(request.patience))

    def _task(self, order: Order) -> _Task:
        if order.task not in self._tasks:
            raise ProtocolError("it has not accepted that task")
        return self._tasks[order.task]

    def _dial(self, helper: str, address: str | None, patience: float) -> Wire:
        if helper == EDGE or address is None:
            return self._station.connect(self._config.edge, EDGE, patience)
        return self._station.connect(address, helper, patience, self._count)

    def _count(self, size: int) -> None:
        self._neighbour_bytes += size
