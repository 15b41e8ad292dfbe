"""The dashboard of one task as a single file, with the API's answers inside it."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bgfl.api.answers import Answers
from bgfl.api.page import dashboard_page
from bgfl.client.client import Client
from bgfl.local.files import write_atomically
from bgfl.protocol.base import Record

_FETCHERS = 4


class RunFacts(Record):
    """What only the one who ran every node can know."""

    task: int
    gas: int
    wire_bytes: Mapping[str, int]
    test: Mapping[str, float]
    attackers: Mapping[str, str]
    """The kind of attack, by address."""


def write_report(path: Path, client: Client, run: RunFacts) -> None:
    """`client` is a new one. The report holds no key and no weights."""
    answers, number = Answers(client), run.task
    task, nodes = client.reader.refresh().task(number), answers.nodes()
    models, root = answers.models(number), f"/tasks/{number}"
    snapshot: dict[str, object] = {
        "/run": run,
        "/tasks": answers.tasks(),
        "/nodes": nodes,
        root: answers.status(number),
        f"{root}/models": models,
        f"{root}/turns": answers.turns(number),
        f"{root}/credits": answers.credits(number),
        f"{root}/credits/series": answers.credit_series(number),
        f"{root}/costs": answers.costs(number, run.gas).model_copy(update={"wire_bytes": dict(run.wire_bytes)}),
    }
    for model in models.items:
        snapshot[f"{root}/models/{model.version}"] = model
    with ThreadPoolExecutor(_FETCHERS) as threads:  # most of the time goes in waiting for each record from IPFS
        for detail in threads.map(partial(client.describe_submission, task), task.submissions):
            snapshot[f"{root}/submissions/{detail.submission}"] = detail
    for node in nodes.items:
        snapshot[f"/nodes/{node.address}"] = node
        snapshot[f"/nodes/{node.address}/credits"] = answers.node_credits(node.address)
    write_atomically(path, dashboard_page(snapshot).encode())
