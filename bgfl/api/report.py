"""The dashboard of one task as a single file, with the API's answers inside it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bgfl.api.answers import Answers
from bgfl.api.page import dashboard_page
from bgfl.api.run_facts import Baselines, RunFacts
from bgfl.api.updates import FETCHERS
from bgfl.api.views import Window
from bgfl.client.client import Client
from bgfl.local.files import write_atomically

__all__ = ["Report", "RunFacts", "write_report"]

_LATEST_UPDATES = Window(limit=100)  # what the API gives when no window is asked for


@dataclass
class Report:
    """It holds no key and no weights, and needs no chain any more."""

    path: Path
    run: RunFacts
    snapshot: dict[str, object]

    def add_baselines(self, baselines: Baselines) -> None:
        """They are trained once the consortium has stopped."""
        self.run = self.run.model_copy(update={"baselines": baselines})
        self.write()

    def write(self) -> None:
        write_atomically(self.path, dashboard_page(self.snapshot | {"/run": self.run}).encode())


def write_report(path: Path, client: Client, run: RunFacts) -> Report:
    """`client` is a new one."""
    report = Report(path, run, _snapshot(Answers(client), run))
    report.write()
    return report


def _snapshot(answers: Answers, run: RunFacts) -> dict[str, object]:
    number = run.task
    task, nodes = answers.client.reader.refresh().task(number), answers.nodes()
    models, root = answers.models(number), f"/tasks/{number}"
    snapshot: dict[str, object] = {
        "/tasks": answers.tasks(),
        "/nodes": nodes,
        f"{root}/specification": answers.specifications.wait_for(task),
        root: answers.status(number),
        f"{root}/scores": answers.site_scores(number),
        f"{root}/models": models,
        f"{root}/turns": answers.turns(number),
        f"{root}/credits": answers.credits(number),
        f"{root}/credits/series": answers.credit_series(number),
        f"{root}/costs": answers.costs(number, run.gas).model_copy(update={"wire_bytes": dict(run.wire_bytes)}),
    }
    for model in models.items:
        snapshot[f"{root}/models/{model.version}"] = model
    with ThreadPoolExecutor(FETCHERS) as threads:  # most of the time goes in waiting for each record from IPFS
        for detail in threads.map(partial(answers.records.detail, task), task.submissions):
            snapshot[f"{root}/submissions/{detail.submission}"] = detail
    for node in nodes.items:
        at = f"/nodes/{node.address}"
        snapshot[at] = node
        snapshot[f"{at}/tasks"] = answers.node_tasks(node.address)
        snapshot[f"{at}/credits"] = answers.node_credits(node.address)
        snapshot[f"{at}/updates"] = answers.node_updates(node.address, _LATEST_UPDATES)
    return snapshot
