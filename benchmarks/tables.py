"""`bgfl run` under defaults, beside scikit-learn's MLP on the pooled rows, on tables that shaped no default.

python benchmarks/tables.py [TABLE ...]
"""

import json
import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TABLES = {
    "breast-cancer": (lambda: datasets.load_breast_cancer(return_X_y=True), "accuracy"),
    "wine": (lambda: datasets.load_wine(return_X_y=True), "accuracy"),
    "diabetes": (lambda: datasets.load_diabetes(return_X_y=True, scaled=False), "r2"),
}
SEEDS = range(3)


def compare(x, y, metric, seed):
    """Both sides are scored on the same 30% of the rows."""
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    train, test = train_test_split(frame, test_size=0.3, random_state=seed, stratify=None if metric == "r2" else y)
    with TemporaryDirectory() as folder:
        for name, rows in (("data", train), ("test", test)):
            rows.to_csv(Path(folder, f"{name}.csv"), index=False)
        options = f"run --data data.csv --test test.csv --target y --seed {seed} --json".split()
        run = subprocess.run([sys.executable, "-m", "bgfl", *options], cwd=folder, capture_output=True, check=True)
    peer = MLPClassifier(random_state=seed)
    if metric == "r2":
        peer = TransformedTargetRegressor(MLPRegressor(random_state=seed), transformer=StandardScaler())
    with warnings.catch_warnings(action="ignore"):
        pooled = make_pipeline(StandardScaler(), peer).fit(train.drop(columns="y"), train.y)
    return json.loads(run.stdout)["test"][metric], pooled.score(test.drop(columns="y"), test.y)


if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        load, metric = TABLES[name]
        ours, theirs = np.array([compare(*load(), metric, seed) for seed in SEEDS]).T
        gaps = ", ".join(f"{100 * gap:+.1f}" for gap in ours - theirs)
        print(f"{name} {metric}: BGFL {ours.mean():.3f}, scikit-learn {theirs.mean():.3f}; points by seed {gaps}")
