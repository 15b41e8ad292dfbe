"""How long a round takes under each plan, when devices have a tenth of their edge server's speed.

    python benchmarks/split.py [CASE...]

Each case is a whole run of two sites on a real chain, with one device that holds rows at each.
"""

import statistics
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from bgfl.cli.output import say_table
from bgfl.protocol.settings import TaskSettings
from bgfl.testbed.demo import digits
from bgfl.testbed.dividing import divide
from bgfl.testbed.run.devices import Fleet
from bgfl.testbed.run.running import Scenario, run

TASK = {
    "model.kind": "mlp",
    "model.hidden": [64, 1024, 1024],
    "training.epochs": 10,
    "training.batch_size": 128,
    "stop.rounds": 4,
    "groups.count": 1,
}
SLOW, SLOW_SHARING, FAST = Fleet(1, 10), Fleet(1, 10, share_labels=True), Fleet(1, share_labels=True)
CASES = {
    "local": ({"split": "off"}, SLOW),
    "1": ({"split": 1}, SLOW),
    **{f"2:{cut}": ({"split": 2, "split_cuts": [cut]}, SLOW) for cut in (3, 5, 7)},
    **{f"3:{one},{two}": ({"split": 3, "split_cuts": [one, two]}, SLOW) for one, two in ((3, 5), (3, 7), (5, 7))},
    "auto": ({"split": "auto"}, SLOW),
    "auto-sharing": ({"split": "auto"}, SLOW_SHARING),
    "fast-local": ({"split": "off"}, FAST),
    "fast-auto": ({"split": "auto"}, FAST),
}


class Plans:
    def __init__(self):
        self.said = []

    def note(self, text):
        if "predicted" in text:
            self.said.append(text.split(": ", 1)[1])

    def progress(self, task):
        pass


def measure(case):
    """The median round. The first, which also measures the site, is left out."""
    changes, fleet = CASES[case]
    division, plans = divide(TaskSettings().changed(TASK | changes), digits(), None, None, "iid", 2), Plans()
    with tempfile.TemporaryDirectory() as folder:
        summary = run(Scenario(division, fleet=fleet), Path(folder), plans)
    if summary.status != "finished":
        sys.exit(f"{case}: {summary.reason}")
    rounds = [later.seconds - earlier.seconds for earlier, later in pairwise(summary.history)]
    return case, f"{statistics.median(rounds):.2f}", f"{summary.test['accuracy']:.3f}", " | ".join(sorted(plans.said))


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - CASES.keys():
        sys.exit(f"unknown case {unknown.pop()}; the cases are {' '.join(CASES)}")
    say_table(("Case", "Seconds a round", "Accuracy", "Each site's plan"), map(measure, sys.argv[1:] or CASES))
