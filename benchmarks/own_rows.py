"""Test scores with shared validation rows and with none.

BGFL_DATA_DIR=FOLDER python -m benchmarks.own_rows [CASE ...]
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

SEEDS = range(3)
EXAMPLES = Path(__file__).parents[1] / "examples"
CASES = {
    "ai4i": ("ai4i", "iid", 4),
    "ai4i-by-type": ("ai4i", "by:Type", 3),
    "digits": ("digits", "iid", 4),
    "digits-by-class": ("digits", "classes:1-4", 8),
    "occupancy": ("occupancy", "iid", 4),
    "occupancy-by-class": ("occupancy", "dirichlet:0.5", 4),
    "fd001": ("fd001", "iid", 4),
    "fd001-by-life": ("fd001", "classes:1", 3),
}


def run(folder, *options):
    command = [sys.executable, "-m", "bgfl", "run", "--json", *map(str, options)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout)


def data_folder(name):
    return Path(os.environ["BGFL_DATA_DIR"], name)


def data_options(name, folder, seed):
    """Both kinds of run get the same test rows."""
    if name == "fd001":
        train, test, lives = (data_folder("cmapss") / f"{part}_FD001.txt" for part in ("train", "test", "RUL"))
        return EXAMPLES / "turbofan/task.toml", "--data", train, "--test", test, "--test-lives", lives
    if name == "ai4i":
        task, frame = [EXAMPLES / "failures/task.toml"], pd.read_csv(data_folder("ai4i2020") / "ai4i2020.csv")
    elif name == "occupancy":
        task, frame = ["--target", "Occupancy"], pd.read_csv(data_folder("occupancy") / "datatest2.txt")
    else:
        task, frame = ["--target", "target"], load_digits(as_frame=True).frame
    is_test = np.random.default_rng(seed).random(len(frame)) < 0.3
    frame[~is_test].to_csv(Path(folder, "data.csv"), index=False)
    frame[is_test].to_csv(Path(folder, "test.csv"), index=False)
    return *task, "--data", "data.csv", "--test", "test.csv"


def compare(case):
    name, partition, nodes = CASES[case]
    scores = {"shared": [], "sites": []}
    for seed in SEEDS:
        with TemporaryDirectory() as folder:
            options = (*data_options(name, folder, seed), "--partition", partition, "--nodes", nodes, "--seed", seed)
            shared = run(folder, *options)
            for summary in (shared, run(folder, *options, "--validation", "sites")):
                scores[summary["scored_by"]].append(round(summary["test"][shared["metric"]], 4))
    print(case, shared["metric"], *(f"{by} {np.mean(each):.3f} {each}" for by, each in scores.items()), flush=True)


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        compare(case)
