"""What DP-SGD costs a site, by Opacus's Rényi accountant. Opacus is imported when it is first needed."""

import math
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from pydantic import Field

from bgfl.protocol.base import Record
from bgfl.protocol.settings import BY_SITES, TaskSettings
from bgfl.protocol.tensors import Array

_ORDERS = (1.25, 1.5, 1.75, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64, 128, 256, 512)
_NOISE_RANGE = 0.05, 1e9
_NOISE_PRECISION = 1.002
_SCORES, _SCORES_SHARE = 2, 1 / 3
"""Version 0 and the last. Costs add up about as squares do, so a third of ε here takes far less from training."""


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
    reserved, updates = reserved_costs(settings), planned_updates(settings)

    def whole(noise: float) -> list[Spending]:
        return [Spending(noise=noise, rate=rate, batches=batches * updates), *reserved]

    return Spending(noise=_least_noise(whole, privacy.epsilon, privacy.delta), rate=rate, batches=batches)


def scores_cost(settings: TaskSettings) -> Spending:
    """All that a site reports on the rows that it holds out."""
    assert settings.privacy.epsilon is not None

    def whole(noise: float) -> list[Spending]:
        return [Spending(noise=noise, rate=1, batches=_SCORES)]

    return whole(_least_noise(whole, _SCORES_SHARE * settings.privacy.epsilon, settings.privacy.delta))[0]


def reserved_costs(settings: TaskSettings) -> list[Spending]:
    """What training must leave of the task's ε."""
    return [scores_cost(settings)] if settings.validation == BY_SITES else []


def _least_noise(whole: Callable[[float], list[Spending]], epsilon: float, delta: float) -> float:
    low, high = _NOISE_RANGE
    while high > low * _NOISE_PRECISION:
        noise = math.sqrt(low * high)
        low, high = (low, noise) if epsilon_of(whole(noise), delta) <= epsilon else (noise, high)
    return high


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
