"""How a group combines the updates that it keeps. Like merging, each rule is bit-exact on any machine."""

import hashlib
from collections.abc import Mapping
from itertools import combinations

import numpy as np

from bgfl.protocol.merging import Changes, Load, average
from bgfl.protocol.settings import Strategy
from bgfl.protocol.tensors import Manifest, Tensors

_KRUM_GRID = 2.0**14
_KRUM_BOUND = 2**19
_KRUM_CHUNK = 1 << 20


def combine(strategy: Strategy, changes: Changes, weights: Mapping[int, int], draw: str) -> Tensors:
    """`draw` names the step, so that the random strategy replays."""
    if strategy == "random":
        return changes.average({seat: _random_weight(f"{draw}/{seat}") for seat in weights})
    if strategy == "multi-krum":
        return changes.average(dict.fromkeys(_multi_krum(sorted(weights), changes.load), 1))
    if strategy in ("median", "trimmed-mean"):
        count = len(weights)
        trim = (count - 1) // 2 if strategy == "median" else min((count - 1) // 2, -(-count // 5))
        return _trimmed_mean(changes.manifest, [changes.load(seat) for seat in sorted(weights)], trim)
    return changes.average(weights)


def _random_weight(draw: str) -> int:
    return 1 + int.from_bytes(hashlib.sha256(draw.encode()).digest()[:2])


def _trimmed_mean(manifest: Manifest, changes: list[Tensors], trim: int) -> Tensors:
    """Yin et al. (2018). Trimming all but the middle one or two gives the coordinate median."""
    # Adding zero turns -0.0 into 0.0, which a sort may otherwise place either way round.
    ranked = {name: np.sort(np.stack([change[name] for change in changes]) + 0, axis=0) for name in manifest.moving}
    middle = dict.fromkeys(range(trim, len(changes) - trim), 1)
    return average(manifest, middle, lambda rank: {name: values[rank] for name, values in ranked.items()})


def _multi_krum(seats: list[int], load: Load) -> list[int]:
    """Blanchard et al. (2017), allowing for as many attackers as the rule can bear."""
    attackers = max(0, (len(seats) - 3) // 2)
    distances: dict[int, list[int]] = {seat: [] for seat in seats}
    for one, other in combinations(seats, 2):
        distance = _squared_distance(load(one), load(other))
        distances[one].append(distance)
        distances[other].append(distance)
    neighbours = max(1, len(seats) - attackers - 2)
    return sorted(seats, key=lambda seat: sum(sorted(distances[seat])[:neighbours]))[: len(seats) - attackers]


def _squared_distance(one: Tensors, other: Tensors) -> int:
    """In integers, whose sum does not depend on its order."""
    total = 0
    for name, tensor in one.items():
        gap = np.subtract(tensor, other[name], dtype=np.float64).ravel() * _KRUM_GRID
        grid = np.rint(np.clip(gap, -_KRUM_BOUND, _KRUM_BOUND)).astype(np.int64)
        total += sum(int(np.square(grid[at : at + _KRUM_CHUNK]).sum()) for at in range(0, grid.size, _KRUM_CHUNK))
    return total
