"""Times a standing testbed's Python API and REST API. `commands.py` runs it, and reads the lines that it prints."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import urllib3

from bgfl import Client, TrainedModel

_TIMES = 3


def timed(name: str, call: Callable[[], Any]) -> Any:
    began = time.time()
    result = call()
    print(name, began, time.time())
    return result


def rest(method: str, path: str, **options: Any) -> urllib3.BaseHTTPResponse:
    headers = {"Authorization": f"Bearer {Path('testbed/token').read_text().strip()}"}
    reply = urllib3.request(method, f"http://127.0.0.1:8000/v1{path}", headers=headers, timeout=120, **options)
    if reply.status >= 300:
        raise SystemExit(f"{path} answered {reply.status}: {reply.data!r}")
    return reply


def main(task: int, unshared: int) -> None:
    """Each call from Python has a new client, which reads the whole chain. The median leaves out the imports."""
    files = {"task": ("task.toml", Path("brief.toml").read_bytes())}
    files["validation"] = "table.csv", Path("table.csv").read_bytes()
    for _ in range(_TIMES):
        timed("python_status", lambda: Client().status(task))
        timed("rest_status", lambda: rest("GET", f"/tasks/{task}"))
        timed("python_export", lambda: Client().export(task, "model"))
        timed("rest_export", lambda: rest("GET", f"/tasks/{task}/models/1/download"))
        timed("python_scores", lambda: Client().scores(unshared))
        timed("rest_scores", lambda: rest("GET", f"/tasks/{unshared}/scores"))
        timed("python_predict", lambda: TrainedModel("model").predict("table.csv"))
        timed("python_evaluate", lambda: TrainedModel("model").evaluate("table.csv"))
    Client().wait(timed("python_publish", lambda: Client().publish("brief.toml", "table.csv")))
    Client().wait(timed("rest_publish", lambda: rest("POST", "/tasks", fields=files)).json()["task"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
