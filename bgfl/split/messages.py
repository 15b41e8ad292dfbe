"""All that the machines of one site say to each other. Tensors travel beside a message, never in it."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bgfl.protocol.base import Record
from bgfl.protocol.split_settings import Bits
from bgfl.protocol.task import Specification


class SiteMessage(Record):
    """On the wire, its class's name tells its kind."""


class Hello(SiteMessage):
    """A device's first words. `port` is where it serves as a helper."""

    format: Literal[1] = 1
    port: int | None = Field(ge=1, le=65_535)
    share_labels: bool


class Order(SiteMessage):
    """From the edge server, about one task. The answer is `Done` or `Failed`, after any number of `Busy`."""

    task: str


class Offer(Order):
    specification: Specification
    publisher: str


class Prepare(Order):
    """Carries the model's frozen tensors."""


class TimeLayers(Order):
    batch_size: PositiveInt
    seconds: float = Field(ge=0, le=10)


class TimeLink(Order):
    """`address` is unset for the edge server, which each device knows how to reach."""

    helper: str
    address: str | None
    size: int = Field(ge=1, le=1 << 20)
    patience: PositiveFloat


class SendLabels(Order):
    pass


class Forget(Order):
    pass


class Hop(Record):
    """Where a segment's activations go. Only the named borrower can redeem the ticket."""

    helper: str
    address: str | None
    ticket: str


class Job(Order):
    """Train the layers from `start` up to `stop`. Carries their weights, and `Done` carries them back."""

    start: NonNegativeInt
    stop: NonNegativeInt | None
    onward: Hop | None = None
    bits: Bits = 32
    round: PositiveInt = 1
    patience: PositiveFloat


class Train(Job):
    """A device's job on its own rows. With no `stop`, it is the whole model."""

    seed: NonNegativeInt


class Lend(Job):
    """A helper's job. It answers `Ready` once the borrower may come."""

    ticket: str
    borrower: str


class Speed(Record):
    """Seconds for one batch: of each layer's passes and optimiser step, and of the whole model when it is not cut."""

    layers: tuple[NonNegativeFloat, ...]
    uncut: NonNegativeFloat


class LinkSpeed(Record):
    """Seconds for an empty exchange, and bytes a second beyond that (λ of Eq. 8)."""

    round_trip: NonNegativeFloat
    rate: PositiveFloat


class Done(SiteMessage):
    """`neighbour_bytes` have passed between this device and other devices since it last said so."""

    rows: NonNegativeInt = 0
    claimed: NonNegativeInt = 0
    speed: Speed | None = None
    link: LinkSpeed | None = None
    neighbour_bytes: NonNegativeInt = 0


class Failed(SiteMessage):
    """The reason never quotes a device's data."""

    reason: str = Field(max_length=1000)


class Busy(SiteMessage):
    pass


class Ready(SiteMessage):
    pass


class Echo(SiteMessage):
    """Comes back with its tensors."""


class Borrow(SiteMessage):
    ticket: str


class Activations(SiteMessage):
    """Answered by `Gradient`. If the loss is with the sender, `Outputs` and their `Gradient` pass in between."""


class Outputs(SiteMessage):
    pass


class Gradient(SiteMessage):
    pass


class Finish(SiteMessage):
    pass


KINDS: dict[str, type[SiteMessage]] = {
    kind.__name__: kind
    for kind in (
        *(Hello, Offer, Prepare, TimeLayers, TimeLink, SendLabels, Forget, Train, Lend, Done, Failed, Busy, Ready),
        *(Echo, Borrow, Activations, Outputs, Gradient, Finish),
    )
}
