"""What DP-SGD costs a site, by Opacus's Rényi accountant. Opacus is imported when it is first needed."""

import math
import warnings
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from pydantic import Field

from bgfl.protocol.base import Record
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Array

_ORDERS = (1.25, 1.5, 1.75, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64, 128, 256, 512)
_NOISE_RANGE = 0.05, 1e9
_NOISE_PRECISION = 1.002


class Spending(Record):
    """So many batches, each taking every row with the chance `rate`. `noise` is a multiple of the clip."""

    noise: float = Field(gt=0)
    rate: float = Field(gt=0, le=1)
    batches: int = Field(ge=0)

    def times(self, count: int) -> Spending:
        return Spending(noise=self.noise, rate=self.rate, batches=count * self.batches)


def planned_updates(settings: TaskSettings) -> int:
    return settings.privacy.updates or settings.stop.rounds * settings.step.count


def update_cost(settings: TaskSettings, rows: int) -> Spending:
    """One update, with the least noise that keeps all the planned ones within the task's ε."""
    privacy, training = settings.privacy, settings.training
    assert privacy.epsilon is not None
    rate, batches = min(1, training.batch_size / rows), training.epochs * math.ceil(rows / training.batch_size)
    low, high = _NOISE_RANGE
    while high > low * _NOISE_PRECISION:
        noise = math.sqrt(low * high)
        whole = Spending(noise=noise, rate=rate, batches=batches * planned_updates(settings))
        low, high = (low, noise) if epsilon_of([whole], privacy.delta) <= privacy.epsilon else (noise, high)
    return Spending(noise=high, rate=rate, batches=batches)


def epsilon_of(spendings: Iterable[Spending], delta: float) -> float:
    """Of all of them together."""
    from opacus.accountants.analysis.rdp import get_privacy_spent

    costs = [each.batches * _divergences(each.noise, each.rate) for each in spendings if each.batches]
    if not costs:
        return 0.0
    with warnings.catch_warnings(action="ignore"):  # that the best order is the first or last; the bound still holds
        return max(0.0, float(get_privacy_spent(orders=_ORDERS, rdp=sum(costs), delta=delta)[0]))


@lru_cache(maxsize=1024)
def _divergences(noise: float, rate: float) -> Array:
    from opacus.accountants.analysis.rdp import compute_rdp

    return np.asarray(compute_rdp(q=rate, noise_multiplier=noise, steps=1, orders=_ORDERS))
