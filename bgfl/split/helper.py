"""Training other devices' layers. A neighbour and the edge server do it alike, for any number of devices at once."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from torch import Tensor

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.tensors import Tensors
from bgfl.split.messages import Activations, Borrow, Echo, Finish, Gradient, Lend, SiteMessage
from bgfl.split.network import LayerRow
from bgfl.split.precision import narrow, widen
from bgfl.split.segment import Dial, Segment, by_borrower, by_labels, rest_of_model
from bgfl.split.wire import Wire


@dataclass
class _Loan:
    job: Lend
    network: LayerRow
    segment: Segment
    labels: Iterator[Tensor] | None
    trained: Future[Tensors] = field(default_factory=Future)
    connection: Wire | None = None


class Helper:
    def __init__(self, dial: Dial) -> None:
        self._dial = dial
        self._loans: dict[tuple[str, str], _Loan] = {}

    @contextmanager
    def lend(
        self, job: Lend, network: LayerRow, weights: Tensors, labels: Iterator[Tensor] | None = None
    ) -> Iterator[Future[Tensors]]:
        """Within the block the borrower may come. With each batch's `labels`, the loss is computed here."""
        stop = network.size if job.stop is None else job.stop
        loan = _Loan(job, network, Segment(network, job.start, stop, weights, job.round), labels)
        self._loans[job.borrower, job.ticket] = loan
        try:
            yield loan.trained
        finally:
            self._loans.pop((job.borrower, job.ticket), None)
            if loan.connection:
                loan.connection.close()

    def serve(self, connection: Wire, request: SiteMessage, tensors: Tensors) -> None:
        """`request` is a `Borrow`, or the `Echo` with which a device times its link."""
        if not isinstance(request, Borrow):
            _echo(connection, tensors)
            return
        loan = self._loans.pop((connection.peer, request.ticket), None)
        if loan is None:
            raise ProtocolError(f"nothing is lent to {connection.peer} under that ticket")
        loan.connection = connection
        try:
            self._train(loan, connection)
        except Exception as error:
            loan.trained.set_exception(error)
            raise
        loan.trained.set_result(loan.segment.weights())

    def _train(self, loan: _Loan, connection: Wire) -> None:
        connection.wait_up_to(loan.job.patience)
        loss = loan.network.loss
        with rest_of_model(loan.job, self._dial) as through:
            while isinstance((request := connection.receive(Activations, Finish))[0], Activations):
                judge = by_labels(loss, next(loan.labels)) if loan.labels else by_borrower(connection)
                gradient = loan.segment.learn(widen(request[1]), through(judge))
                connection.send(Gradient(), narrow(gradient, loan.job.bits))


def _echo(connection: Wire, tensors: Tensors) -> None:
    request: Echo | Finish = Echo()
    while isinstance(request, Echo):
        connection.send(request, tensors)
        request, tensors = connection.receive(Echo, Finish)
