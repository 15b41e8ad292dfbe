"""Where a testbed's nodes pretend to stand, and how strong they pretend to be."""

import math
from typing import NamedTuple

import numpy as np

_TOWN_SPACING_KM = 10.0
_TOWN_RADIUS_KM = 1.0


class Spot(NamedTuple):
    position: tuple[float, float]
    compute: float


def lay_out(nodes: int, towns: int, seed: int) -> list[Spot]:
    """Towns of equal size on a grid. The publisher is told only the positions, and clusters them itself."""
    random, columns = np.random.default_rng([seed, 1]), math.ceil(math.sqrt(towns))
    spots = []
    for node in range(nodes):
        centre = _TOWN_SPACING_KM * np.array(divmod(node * towns // nodes, columns))
        y, x = (centre + random.uniform(-_TOWN_RADIUS_KM, _TOWN_RADIUS_KM, 2)).tolist()
        spots.append(Spot((x, y), random.uniform(9.5, 10.5)))
    return spots
