"""Selecting nodes by contribution (Eq. 1), and clustering them into groups (Eq. 2)."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse

import numpy as np

from bgfl.protocol.settings import GroupSettings
from bgfl.protocol.tensors import Array

ROWS_CAP = 3
_NODES_PER_GROUP, _NODES_PER_MASKED_GROUP = 4, 10
"""A masked group needs room for two sums, and for some who sit out."""
_KMEANS_TRIES = 10
_COMPUTE_PULL = 0.5
"""How far apart the weakest and the strongest node stand, as a share of the nodes' spread in space."""


@dataclass(frozen=True, slots=True)
class Claim:
    """What a node says of itself when it joins: MFLOPS, milliseconds and metres."""

    rows: int
    compute: int
    latency: int
    x: int
    y: int
    masks: bool = False
    """Whether it takes part only with masked updates."""


def median_rows(claims: Sequence[Claim]) -> int:
    """The upper median, so that the larger of two honest sites is not capped."""
    return statistics.median_high(claim.rows for claim in claims)


def contributions(claims: Mapping[str, Claim]) -> dict[str, float]:
    """Eq. 1, on capped rows and with compute scaled to the largest."""
    cap = ROWS_CAP * median_rows(list(claims.values()))
    total = sum(min(claim.rows, cap) for claim in claims.values())
    most = max(claim.compute for claim in claims.values()) or 1
    return {node: math.log(min(claim.rows, cap) / total) + claim.compute / most for node, claim in claims.items()}


def select(claims: Mapping[str, Claim], most: int, least_compute: int) -> list[str]:
    """The best by contribution. If they lack the compute, the strongest left out replace the weakest taken."""
    worth = contributions(claims)
    ranked = sorted(claims, key=lambda node: (-worth[node], claims[node].x, claims[node].y, node))
    taken = ranked[:most]
    for spare in sorted(ranked[most:], key=lambda node: -claims[node].compute):
        weakest = min(taken, key=lambda node: claims[node].compute)
        enough = sum(claims[node].compute for node in taken) >= least_compute
        if enough or claims[spare].compute <= claims[weakest].compute:
            break
        taken[taken.index(weakest)] = spare
    return taken


def group_count(settings: GroupSettings, nodes: int, *, is_masked: bool) -> int:
    return settings.count or max(1, nodes // (_NODES_PER_MASKED_GROUP if is_masked else _NODES_PER_GROUP))


def merge_small(groups: list[list[str]], claims: Mapping[str, Claim], is_enough: Callable[[list[str]], bool]) -> None:
    """In place, each group that is not enough into its nearest, the smallest first."""

    def centre(nodes: list[str]) -> list[float]:
        return [statistics.fmean(claims[node].x for node in nodes), statistics.fmean(claims[node].y for node in nodes)]

    while len(groups) > 1 and (short := min(filterfalse(is_enough, groups), key=len, default=None)):
        groups.remove(short)
        groups[int(np.argmin([math.dist(centre(short), centre(other)) for other in groups]))] += short


def cluster(claims: Mapping[str, Claim], settings: GroupSettings, seed: int) -> list[list[str]]:
    nodes, points = list(claims), _points(list(claims.values()))
    if settings.method == "dbscan":
        labels = _dbscan(points, settings.radius)
    else:
        count = group_count(settings, len(nodes), is_masked=any(claim.masks for claim in claims.values()))
        labels = _kmeans(points, min(len(nodes), count), seed)
    groups: dict[int, list[str]] = {}
    for node, label in zip(nodes, labels.tolist(), strict=True):
        groups.setdefault(label, []).append(node)
    return list(groups.values())


def _points(claims: Sequence[Claim]) -> Array:
    places = np.array([(claim.x, claim.y) for claim in claims], dtype=float)
    compute = np.array([[claim.compute] for claim in claims], dtype=float)
    spread = np.ptp(places, axis=0).max() or 1
    return np.hstack([(places - places.mean(axis=0)) / spread, _COMPUTE_PULL * compute / (compute.max() or 1)])


def _kmeans(points: Array, count: int, seed: int) -> Array:
    if count == 1 or len(np.unique(points, axis=0)) < count:
        return np.arange(len(points)) % count
    from scipy.cluster.vq import kmeans2, vq  # a quarter of scikit-learn's second to import

    random = np.random.default_rng(seed)
    tries = (kmeans2(points, count, minit="++", rng=random)[0] for _ in range(_KMEANS_TRIES))
    labels, _ = min((vq(points, centres) for centres in tries), key=lambda found: np.square(found[1]).sum())
    return np.asarray(labels)


def _dbscan(points: Array, radius: float) -> Array:
    """Outliers join the group of the nearest node that has one."""
    from sklearn.cluster import DBSCAN
    from sklearn.metrics import pairwise_distances_argmin

    labels = np.asarray(DBSCAN(eps=radius, min_samples=2).fit_predict(points))
    placed = labels >= 0
    if placed.any() and not placed.all():
        labels[~placed] = labels[placed][pairwise_distances_argmin(points[~placed], points[placed])]
    return labels
