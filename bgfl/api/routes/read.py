"""The routes that anyone who reaches the server may read."""

from typing import Annotated

from fastapi import APIRouter, Query

from bgfl.api.answers import SERIES_POINTS
from bgfl.api.service import LARGEST_PAGE, Address, Paging, Serving, problems
from bgfl.api.views import (
    Costs,
    CreditSeries,
    Page,
    Participation,
    SpecifiedTask,
    TurnView,
    UpdateView,
)
from bgfl.client import views
from bgfl.client.lookup import find_submission

router = APIRouter(responses=problems(404, 503))


@router.get("/tasks")
def tasks(service: Serving, window: Paging) -> Page[views.TaskSummary]:
    return service.current().tasks(window)


@router.get("/specifications")
def specifications(service: Serving, window: Paging) -> Page[SpecifiedTask]:
    """The tasks with their settings, to compare them."""
    return service.current().specified_tasks(window)


@router.get("/tasks/{task}")
def status(service: Serving, task: int) -> views.TaskStatus:
    """Its progress and settings, who vouched for its result, who it waits for, and who does not take part."""
    return service.current().status(task)


@router.get("/tasks/{task}/specification")
def specification(service: Serving, task: int) -> views.SpecificationView | None:
    """What it predicts, and its settings; null while IPFS has not supplied them."""
    return service.current().specification(task)


@router.get("/tasks/{task}/scores")
def site_scores(service: Serving, task: int) -> views.SiteScores | None:
    """Each site's score of the best version; null if there is none, or the task is scored on shared rows."""
    return service.current().site_scores(task)


@router.get("/tasks/{task}/groups")
def groups(service: Serving, task: int, window: Paging) -> Page[views.GroupView]:
    return service.current().groups(task, window)


@router.get("/tasks/{task}/groups/{group}/ledger")
def ledger(service: Serving, task: int, group: int, window: Paging) -> Page[views.SubmissionView]:
    """The group's submissions, each with the CID of its record and of the one before."""
    return service.current().ledger(task, group, window)


@router.get("/tasks/{task}/submissions/{submission}")
def submission(service: Serving, task: int, submission: int) -> views.SubmissionDetail:
    """Its votes and verdicts. Where the server's key opens the record, also each ruling's reason and weight."""
    answers = service.current()
    found = answers.client.reader.state.task(task)
    return answers.records.detail(found, find_submission(found, submission))


@router.get("/tasks/{task}/turns")
def turns(service: Serving, task: int, window: Paging) -> Page[TurnView]:
    """Every group's turns, in the order in which they opened."""
    return service.current().turns(task, window)


@router.get("/tasks/{task}/credits")
def credits(service: Serving, task: int, window: Paging) -> Page[views.Credit]:
    return service.current().credits(task, window)


@router.get("/tasks/{task}/credits/history")
def credit_history(service: Serving, task: int, window: Paging) -> Page[views.CreditMove]:
    return service.current().credit_history(task, window)


@router.get("/tasks/{task}/credits/series")
def credit_series(
    service: Serving, task: int, points: Annotated[int, Query(ge=2, le=LARGEST_PAGE)] = SERIES_POINTS
) -> CreditSeries:
    return service.current().credit_series(task, points)


@router.get("/tasks/{task}/models")
def models(service: Serving, task: int, window: Paging) -> Page[views.VersionView]:
    """Every version, from 0, the initial weights."""
    return service.current().models(task, window)


@router.get("/tasks/{task}/models/{version}")
def model(service: Serving, task: int, version: int) -> views.VersionView:
    return service.current().model(task, version)


@router.get("/tasks/{task}/costs")
def costs(service: Serving, task: int) -> Costs:
    return service.current().costs(task)


@router.get("/nodes")
def nodes(service: Serving, window: Paging) -> Page[views.NodeView]:
    return service.current().nodes(window)


@router.get("/nodes/{address}")
def node(service: Serving, address: Address) -> views.NodeView:
    return service.current().node(address)


@router.get("/nodes/{address}/tasks")
def node_tasks(service: Serving, address: Address, window: Paging) -> Page[Participation]:
    """The node's credit and verdicts in each task."""
    return service.current().node_tasks(address, window)


@router.get("/nodes/{address}/updates")
def node_updates(service: Serving, address: Address, window: Paging) -> Page[UpdateView]:
    """The verdict, weight and reason of each of the node's updates, newest first."""
    return service.current().node_updates(address, window)


@router.get("/nodes/{address}/credits")
def node_credits(service: Serving, address: Address, window: Paging) -> Page[views.CreditMove]:
    """Each move of the node's credit, task by task."""
    return service.current().node_credits(address, window)
