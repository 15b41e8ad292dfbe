"""Times REST reads, `bgfl status` and the dashboard with many versions on a real chain.

python -m benchmarks.rest [--versions 1000] [--nodes 12] [--groups 3] [--organisations N] [--sites] [--dashboard]
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import urllib3

from benchmarks.puppets import Puppets

BGFL = (sys.executable, "-m", "bgfl")
READS = 15


def median_seconds(action: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    arguments = [*BGFL, "serve", "--port", "0", "--token-file", folder / "token"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://[\d.:]+", server.stderr.readline())[0]
        finally:
            server.terminate()


def time_reads(url: str, puppets: Puppets) -> None:
    pool, versions = urllib3.connection_from_url(url, retries=False), puppets.task.head.number

    def read(path: str) -> None:
        if (status := pool.request("GET", path).status) != 200:
            raise SystemExit(f"{path} answered {status}")

    began = time.perf_counter()
    while pool.request("GET", "/v1/health").status != 200:
        pass
    print(f"{time.perf_counter() - began:8.2f} s   to build the index")
    node = f"/nodes/{puppets.task.seats[1].account}"
    ends = ["", "/groups", "/groups/1/ledger", "/turns", "/credits", "/credits/history", "/credits/series", "/costs"]
    ends += ["/models", f"/models?offset={versions - 99}", f"/models/{versions}", "/scores"]
    for path in ("/health", "/metrics", "/tasks", *(f"/tasks/1{end}" for end in ends), "/nodes", f"{node}/credits"):
        seconds = median_seconds(lambda path=path: read(f"/v1{path}"), READS)
        print(f"{1000 * seconds:8.1f} ms  GET /v1{path.replace(node, '/nodes/ADDRESS')}")


def time_commands() -> None:
    for words in (["--help"], ["status", "1"]):
        seconds = median_seconds(
            lambda words=words: subprocess.run([*BGFL, *words], check=True, capture_output=True), 5
        )
        print(f"{seconds:8.2f} s   bgfl {' '.join(words)}")


def time_dashboard(url: str, puppets: Puppets) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def shows_head() -> None:
            # This looks at every frame. Waiting for a selector soon looks only twice a second.
            link = f"td a[href='#/tasks/1/versions/{puppets.task.head.number}']"
            page.wait_for_function("link => document.querySelector(link)", arg=link)

        def load() -> None:
            page.goto("about:blank")
            page.goto(f"{url}/#/tasks/1")
            shows_head()

        print(f"{median_seconds(load, 5):8.2f} s   to load the task's page")
        seconds = median_seconds(lambda: (puppets.submit(), shows_head()), 5)
        print(f"{seconds:8.2f} s   from a submission to its version on the page")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--versions", type=int, default=1000)
    parser.add_argument("--nodes", type=int, default=12)
    parser.add_argument("--groups", type=int, default=3)
    parser.add_argument("--organisations", type=int, help="by default one a node; fewer vote less, so start sooner")
    parser.add_argument("--sites", action="store_true", help="each site reports a score for every round")
    parser.add_argument("--dashboard", action="store_true", help="also time the page, in Chromium")
    options = parser.parse_args()
    organisations = options.organisations or options.nodes
    names = [f"node-{index + 1:03}@site-{index % organisations + 1}" for index in range(options.nodes)]
    with tempfile.TemporaryDirectory() as folder, closing(Puppets(Path(folder), names)) as puppets:
        puppets.start_task(options.groups, scored_by="sites" if options.sites else "shared")
        while puppets.task.head.number < options.versions:
            puppets.submit()
        if options.sites:
            puppets.report(lambda seat, version: round(1 - 1 / (2 + version) - seat / 1e4, 4))
        puppets.connection.save(Path(folder, "site.json"))
        os.environ["BGFL_CONSORTIUM"] = str(Path(folder, "site.json"))
        print(f"{options.versions:,} versions, {options.nodes} nodes, {options.groups} groups; medians")
        time_commands()
        with serving(Path(folder)) as url:
            time_reads(url, puppets)
            if options.dashboard:
                time_dashboard(url, puppets)


if __name__ == "__main__":
    main()
