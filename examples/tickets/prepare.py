"""Writes made-up maintenance tickets beside this file."""

import random
from pathlib import Path

import pandas as pd

FAULTS = {
    "electrical": ["trips the breaker", "has a burnt cable", "gets no power", "blew a fuse", "sparks at the socket"],
    "mechanical": ["has a worn bearing", "snapped its belt", "grinds its gears", "has a bent shaft", "rattles loudly"],
    "plumbing": ["leaks water", "has a blocked drain", "drips at the valve", "burst a pipe", "floods the floor"],
}
MACHINES = ["The press", "Our boiler", "Pump 3", "The east conveyor", "The mixer", "A chiller", "The lathe"]
TIMES = ["since Monday", "at every start", "again today", "on the night shift", "under full load", "after cleaning"]

if __name__ == "__main__":
    draw = random.Random(0)
    teams = draw.choices(list(FAULTS), k=240)
    texts = [f"{draw.choice(MACHINES)} {draw.choice(FAULTS[team])} {draw.choice(TIMES)}." for team in teams]
    pd.DataFrame({"text": texts, "team": teams}).to_csv(Path(__file__).with_name("tickets.csv"), index=False)
