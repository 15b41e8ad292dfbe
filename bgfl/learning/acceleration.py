"""Fewer rounds, from nothing but the versions that a node is sent. Leaders, voters and auditors need not know of it.

Momentum: a node starts where the model is heading, and adds part of the model's last movement to its update. It does so
only while fresh updates keep pointing that way (the restart of O'Donoghue and Candès, 2015), so a model that has
converged is not pushed past its best.

Drift correction: during training a node is nudged by how far its updates have lain from the model's movement, as in
SCAFFOLD (Karimireddy et al., 2020). The movement stands in for the mean of all updates, so nothing more is sent.
"""

from typing import NamedTuple

import numpy as np

from bgfl.protocol.messages import StepId
from bgfl.protocol.screening.measures import sample_of
from bgfl.protocol.tensors import Array, Manifest, Tensors

MOMENTUM = 0.6
_FULL_AGREEMENT = 0.25
"""The cosine between successive rounds' own steps at which momentum has its full strength."""
_LOOK_AHEAD = 0.8
"""Of the movement that other groups will make before this update is merged."""
_CORRECTION_RATE, _CORRECTION_KEPT = 0.35, 0.9
"""A faster correction swings where sites have one class each. One that never faded would follow a poisoner."""


class Start(NamedTuple):
    """`correction` is to be added to the parameters in equal parts, one after each batch."""

    weights: Tensors
    correction: Tensors | None


class Acceleration:
    """For one node. Each `start` is followed by its `finish`. After a restart, a move or an undoing it starts anew."""

    def __init__(self, manifest: Manifest, *, corrects: bool) -> None:
        self._manifest, self._corrects = manifest, corrects
        self._names = [name for name, spec in manifest.moving.items() if spec.role == "parameter"]
        self._last: tuple[StepId, Tensors] | None = None
        self._momentum, self._undoings = 0.0, 0
        self._sample: Array | None = None
        self._movement: Tensors = {}
        self._correction: Tensors = {}
        self._own: Tensors = {}

    def start(self, base: Tensors, place: StepId, groups: int, undoings: int = 0) -> Start:
        """`undoings` counts the disputes that were won. What an undone version taught must not outlive it."""
        last, self._last, self._movement = self._last, (place, base), {}
        if last is None or last[0].group != place.group or undoings != self._undoings:
            self._sample, self._correction, self._undoings = None, {}, undoings
        elif place.base > last[0].base and (turns := place.turn - last[0].turn) > 0:
            self._movement = {name: np.asarray((base[name] - last[1][name]) / turns) for name in self._names}
        if not self._movement:
            return Start(base, self._correction or None)
        self._correction = {
            name: np.asarray(
                _CORRECTION_KEPT * self._correction.get(name, 0) + _CORRECTION_RATE * (self._movement[name] - own)
            )
            for name, own in self._own.items()
        }
        self._momentum = MOMENTUM * (strength := self._agreement())
        ahead = self._momentum + strength * _LOOK_AHEAD * (groups - 1) / groups
        moved = {
            name: np.asarray(base[name] + ahead * each, base[name].dtype)
            for name, each in self._movement.items()
            if ahead
        }
        return Start(base | moved, self._correction or None)

    def finish(self, change: Tensors) -> None:
        """Makes the update, in place, of the change that training made to the start."""
        for name, each in self._movement.items() if self._momentum else ():
            np.add(change[name], self._momentum * each, out=change[name], casting="unsafe")
        self._movement = {}
        self._own = {name: change[name].copy() for name in self._names if self._corrects}

    def _agreement(self) -> float:
        before, self._sample = self._sample, sample_of(self._manifest, self._movement)
        if before is None:
            return 1
        fresh = self._sample - self._momentum * before
        lengths = np.linalg.norm(fresh) * np.linalg.norm(before)
        return float(np.clip(fresh @ before / lengths / _FULL_AGREEMENT, 0, 1)) if lengths else 0
