"""The time that a site's statistics take, and that its scoring adds to a round.

python -m benchmarks.own_rows_speed
"""

import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bgfl.keys.identity import Identity
from bgfl.node.parts import NodeParts
from bgfl.node.scoring import Scorer
from bgfl.node.site import Dataset
from bgfl.protocol.learning_settings import DataSettings
from bgfl.services.network import LocalNetwork
from bgfl.testbed.demo import SETTINGS, digits
from bgfl.testbed.dividing import divide
from bgfl.testbed.forking import warm_up
from bgfl.testbed.nodes import NodePlan
from bgfl.testbed.run.consortium import Members
from bgfl.testbed.run.running import Scenario, run

ROWS, PAIRS = 1_000_000, 3


class Mute(Scorer):
    def versions(self):
        return []


def muted(_, plan):
    return replace(plan, parts=NodeParts(scorer=Mute))


def statistics_seconds(folder):
    """From the question to the opened sum of one large site and two small ones, each with a CSV of 17 columns."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(300, 20, (ROWS, 12)).round(3)).add_prefix("sensor")
    frame = frame.assign(**{name: random.choice([f"{name} {at}" for at in range(20)], ROWS) for name in "abc"})
    frame = frame.assign(when=pd.date_range("2024-01-01", periods=ROWS, freq="min"), broken=frame.sensor0 > 330)
    plans = []
    for at, rows in enumerate((frame, frame[::1000], frame[1::1000])):
        rows.to_csv(path := folder / f"{at}.csv", index=False)
        plans.append(NodePlan({"datasets": {"rows": Dataset(path=path, publishers=("*",))}}))
    with LocalNetwork(folder, Identity(), 1) as network, Members(network, folder, folder) as members:
        members.add_nodes(plans)
        began = time.monotonic()
        found = members.client.stats("rows", DataSettings(target="broken"))
        assert found.pooled.rows == ROWS + 2000 and len(found.pooled.columns) == 16
        return time.monotonic() - began


def round_seconds(folder, adjustments):
    """Of the demo's task, whose short rounds make scoring weigh most."""
    division = divide(SETTINGS.changed({"validation": "sites"}), digits(), None, None, "iid", 9)
    return run(Scenario(division, adjustments=adjustments), folder).seconds.per_round


def main():
    warm_up()
    with TemporaryDirectory() as name:
        folder = Path(name)
        pairs = [
            (round_seconds(folder / f"a{at}", ()), round_seconds(folder / f"b{at}", [muted])) for at in range(PAIRS)
        ]
        print("A round with scoring and without:", ", ".join(f"{one:.3f} and {other:.3f} s" for one, other in pairs))
        print(f"Scoring adds {median(one / other - 1 for one, other in pairs):.0%}.")
        print(f"Statistics of {ROWS:,} rows take {statistics_seconds(folder):.1f} s.")


if __name__ == "__main__":
    from benchmarks import own_rows_speed  # the nodes' processes find `Mute` under that name

    own_rows_speed.main()
