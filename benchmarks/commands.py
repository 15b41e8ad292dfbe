"""How long single commands take on a standing testbed, from launch to exit, and the same through the two APIs."""

import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.systems import Figures, Trial, run_bgfl

_TRAINING_ROWS, _TABLE_ROWS_A_ROUND, _COLUMNS = 2000, 5000, 10
_SCRIPT = """
timed() {{ began=$EPOCHREALTIME; bgfl "${{@:2}}" >output; echo "$1 $began $EPOCHREALTIME" >>times; }}
export BGFL_HOME=$PWD/testbed
bgfl up --data rows.csv --target y --sites 1 --nodes-per-site {nodes}
bgfl cancel 1 || true  # the demo, unless it is over
task=$(bgfl publish testbed/tasks/rows/task.toml --set stop.rounds={rounds} --wait)
for _ in 1 2 3; do
    timed help --help
    timed status status "$task"
done
timed audit audit "$task"
timed export export "$task" --out model
timed predict predict model table.csv
timed evaluate evaluate model table.csv
timed tune tune model table.csv --out tuned --rounds 1
timed init init table.csv --target y
timed stats stats rows --target y
unshared=$(bgfl publish testbed/tasks/rows/task.toml --validation sites --set stop.rounds={rounds} --wait)
timed scores scores "$unshared"
printf 'dataset = "rows"\\ndata.target = "y"\\nstop.rounds = 1\\n' >brief.toml
python -m benchmarks.interfaces "$task" "$unshared" >>times
timed publish publish brief.toml --validation table.csv
touch result.json
"""


def time_commands(trial: Trial) -> Figures:
    """Both the task's history and the table to read grow with the workload's rounds."""
    work, folder = trial.workload, trial.folder
    _write_table(folder / "rows.csv", _TRAINING_ROWS)
    _write_table(folder / "table.csv", _TABLE_ROWS_A_ROUND * work.rounds)
    outcome = run_bgfl(_SCRIPT.format(nodes=work.nodes, rounds=work.rounds), folder)
    times = defaultdict(list)
    for name, began, ended in map(str.split, (folder / "times").read_text().splitlines()):
        times[f"{name}_seconds"].append(float(ended) - float(began))
    return {"seconds": outcome.ended - outcome.began} | {name: statistics.median(each) for name, each in times.items()}


def _write_table(path: Path, rows: int) -> None:
    x = np.random.default_rng(rows).normal(size=(rows, _COLUMNS))
    header = ",".join([*(f"x{column}" for column in range(_COLUMNS)), "y"])
    table = np.column_stack([x, x.sum(axis=1) > 0])
    np.savetxt(path, table, "%.5g", ",", header=header, comments="")
