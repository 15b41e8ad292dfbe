"""Takes the readings that screening asks for. Leaders, voters and auditors all measure with this."""

from collections.abc import Callable

import numpy as np

from bgfl.protocol.merging import ONE, apply_change, average
from bgfl.protocol.screening import Probe, Reading
from bgfl.protocol.tensors import Array, Manifest, Tensors

SCREENING_ROWS = 1000
MAX_ROW_LOSS = 1000.0


def screening_rows(strata: Array, limit: int = SCREENING_ROWS) -> Array:
    """The ascending indices of at most `limit` rows, spread evenly over and within the strata."""
    if len(strata) <= limit:
        return np.arange(len(strata))
    return np.sort(np.argsort(strata, kind="stable")[np.arange(limit) * len(strata) // limit])


class Prober:
    """Measures probes on top of `head`, holding one member's change at a time."""

    def __init__(
        self,
        manifest: Manifest,
        head: Tensors,
        load: Callable[[int], Tensors],
        others_weight: int,
        row_losses: Callable[[Tensors], Array],
        targets: Array,
    ) -> None:
        self._manifest = manifest
        self._head = head
        self._load = load
        self._others_weight = others_weight
        self._row_losses = row_losses
        self._targets = targets

    def measure(self, probe: Probe) -> Reading:
        weights = dict(probe.weights)
        model = self._head
        if total := sum(weights.values()):
            change = average(self._manifest, weights, self._load)
            model = apply_change(self._manifest, model, change, ONE * total // (total + self._others_weight))
        losses = np.fmin(self._row_losses(model).astype(np.float64), MAX_ROW_LOSS)
        return (round(losses.mean() * ONE),)


def agrees(recorded: Reading, measured: Reading) -> bool:
    """Whether two readings differ by no more than two machines' rounding can explain."""
    return len(recorded) == len(measured) and all(
        abs(theirs - ours) <= 2 + abs(ours) // 10_000 for theirs, ours in zip(recorded, measured, strict=True)
    )
