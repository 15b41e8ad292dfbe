"""The one mechanism behind all three strategies: a segment learns from whatever gives its output a gradient.

That is the loss where the labels are, a connection to the next segment, or one back towards the labels.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from bgfl.learning.losses import Loss
from bgfl.learning.optimizers import make_step
from bgfl.learning.state import frozen_norms
from bgfl.protocol.split_settings import Bits
from bgfl.protocol.tensors import Tensors
from bgfl.split.messages import Activations, Borrow, Finish, Gradient, Job, Outputs
from bgfl.split.network import LayerRow
from bgfl.split.precision import narrow, widen
from bgfl.split.wire import Wire

Judge = Callable[[Tensor], Tensor]
"""Gives the gradient of the batch's loss with respect to a tensor."""

Dial = Callable[[str, str | None, float], Wire]
"""Connects to a helper, given its name, its address, and how long to wait for each answer."""


class Segment:
    """Some layers with their own optimiser, for one step. With no layers it only passes tensors on."""

    def __init__(self, network: LayerRow, start: int, stop: int, weights: Tensors, round: int = 1) -> None:
        self._layers, self._is_first = network.copy(start, stop), start == 0
        self._processor = network.processor
        self._names = network.tensor_names(start, stop)
        for layer in self._layers.values():
            for norm in frozen_norms(layer.train()):
                norm.eval()
        state = self._state()
        for name, array in weights.items():
            state[name].detach().copy_(torch.tensor(array))
        self._parameters = [state[name] for name in self._names if state[name].requires_grad]
        training = network.learner.blueprint.training_in(round)
        self._step = make_step(self._parameters, training) if self._parameters else None

    def learn(self, x: Tensor, judge: Judge) -> Tensor:
        """Trains on one batch. Unless the segment is the first, returns the gradient of `x` (Eqs. 13 to 17)."""
        inputs = [] if self._is_first else [x.requires_grad_()]
        output = x.to(self._processor, copy=True)  # a layer may work in place
        for layer in self._layers.values():
            output = layer(output)
        gradient = judge(output.detach().to("cpu", torch.float32)).to(self._processor)
        if not output.requires_grad:
            return gradient
        # Seeding the pass with a gradient instead of a sum would import the compiler's shape checks.
        gradients = torch.autograd.grad((output * gradient).sum(), [*inputs, *self._parameters], materialize_grads=True)
        if self._step:
            self._step([slope.to_dense() for slope in gradients[len(inputs) :]])
        return gradients[0]

    def weights(self) -> Tensors:
        state = self._state()
        return {name: state[name].detach().cpu().numpy() for name in self._names}

    def _state(self) -> dict[str, Tensor]:
        return {
            name: tensor
            for path, layer in self._layers.items()
            for name, tensor in layer.state_dict(prefix=f"{path}.", keep_vars=True).items()
        }


def by_labels(loss: Loss, labels: Tensor) -> Judge:
    """σ of Eq. 12."""
    return lambda outputs: torch.autograd.grad(loss(outputs.requires_grad_(), labels).mean(), outputs)[0]


def by_borrower(connection: Wire) -> Judge:
    """The model's outputs are few, and the loss is sensitive to them, so they keep all their bits."""

    def judge(outputs: Tensor) -> Tensor:
        connection.send(Outputs(), narrow(outputs, 32))
        return widen(connection.receive(Gradient)[1])

    return judge


@contextmanager
def rest_of_model(job: Job, dial: Dial) -> Iterator[Callable[[Judge], Judge]]:
    """Turns a judge of the model's outputs into a judge of this job's."""
    if job.onward is None:
        yield lambda judge: judge
        return
    with dial(job.onward.helper, job.onward.address, job.patience) as connection:
        connection.send(Borrow(ticket=job.onward.ticket))
        yield lambda judge: lambda activations: _exchange(connection, activations, job.bits, judge)
        connection.send(Finish())


def _exchange(connection: Wire, activations: Tensor, bits: Bits, judge: Judge) -> Tensor:
    connection.send(Activations(), narrow(activations, bits))
    answer, tensors = connection.receive(Gradient, Outputs)
    if isinstance(answer, Outputs):
        connection.send(Gradient(), narrow(judge(widen(tensors)), 32))
        tensors = connection.receive(Gradient)[1]
    return widen(tensors)
