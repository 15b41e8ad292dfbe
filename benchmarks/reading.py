"""Time and peak memory to read a CSV, choose its settings, fit a schema and encode it; and to summarise it.

python benchmarks/reading.py
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bgfl.data.preprocessing import encode, fit_schema
from bgfl.data.sources import choose_data_settings, read_source
from bgfl.data.summarising import summarise
from bgfl.protocol.learning_settings import DataSettings

BLOCK = 100_000


def block_of_rows():
    """A date, a category, eight numbers of which one has gaps, and a label."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(100, 30, (BLOCK, 8)).round(3)).add_prefix("sensor")
    frame.loc[::50, "sensor0"] = np.nan
    frame["time"] = pd.date_range("2024-01-01", periods=BLOCK, freq="min")
    frame["plant"], frame["state"] = (
        random.choice(["north", "south", "east"], BLOCK),
        random.choice(["ok", "bad"], BLOCK),
    )
    return frame.to_csv(index=False).split("\n", 1)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(path):
    data, began = DataSettings(target="state"), time.process_time()
    source = read_source(path, data)
    read = time.process_time() - began
    rows = encode(source, fit_schema(source, choose_data_settings(source, data)[0]))
    print(
        f"{len(rows):,} rows, {path.stat().st_size / 1e6:.0f} MB: read {read:.1f} s, "
        f"in all {time.process_time() - began:.1f} s of CPU, peak {peak_megabytes():.0f} MB"
    )
    began = time.process_time()
    summarise(source, data, least=10)
    print(f"  a site's statistics, with the reading: {read + time.process_time() - began:.1f} s of CPU")


if __name__ == "__main__" and sys.argv[1:]:
    measure(Path(sys.argv[1]))
elif __name__ == "__main__":
    header, body = block_of_rows()
    with TemporaryDirectory() as folder:
        for blocks in (1, 10):
            with (path := Path(folder, "rows.csv")).open("w") as file:
                file.writelines([f"{header}\n", *[body] * blocks])
            subprocess.run([sys.executable, __file__, path], check=True)
