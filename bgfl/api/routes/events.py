"""The routes for those who keep watch: health, the event stream and Prometheus metrics."""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Annotated

from cachetools import TTLCache, cached
from fastapi import APIRouter, Header, Query, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bgfl.api.service import ApiState, Serving, problems
from bgfl.api.views import ChainEvent, Health, Problem
from bgfl.chain.state import Role, State
from bgfl.client.lookup import NoAccessError
from bgfl.ipfs.kubo import KuboClient
from bgfl.protocol.errors import BgflError, UnavailableError
from bgfl.protocol.merging import ONE

router = APIRouter()

_STREAM_POLL_SECONDS = 0.1
_RECONNECT_MILLISECONDS = 1000
_IPFS_CHECK_SECONDS, _IPFS_CHECK_KEPT_SECONDS = 1, 5
_PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"


@router.get("/health", responses=problems(503))
def health(service: Serving) -> Health:
    client, address = service.current().client, None
    with suppress(NoAccessError):
        address = client.identity.address
    problem = _ipfs_fault(client.kubo) if address else None  # a server with no key never uses IPFS
    return Health(
        status="degraded" if problem else "ok",
        problem=problem,
        chain_id=client.connection.chain_id,
        block=client.reader.block,
        events=len(service.answers.activity.happenings),
        instance=service.instance,
        address=address,
    )


@cached(TTLCache(8, _IPFS_CHECK_KEPT_SECONDS), condition=threading.Condition())
def _ipfs_fault(kubo: KuboClient) -> str | None:
    """It is remembered, because anyone may ask, and each check is a write."""
    try:
        kubo.check_writable(_IPFS_CHECK_SECONDS)
    except BgflError as error:
        return str(error)
    return None


@router.get("/events", response_class=EventSourceResponse)
async def events(
    service: Serving,
    task: int | None = None,
    after: Annotated[int | None, Query(ge=0, description="An event's id; 0 replays all. By default, now.")] = None,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> AsyncIterator[ServerSentEvent]:
    """A message for each event of the contracts, and `up` or `down` at first and whenever the chain comes or goes."""
    happenings, index = service.answers.activity.happenings, service.index
    sent = next(place for place in (last_event_id, after, len(happenings)) if place is not None)
    told: bool | None = None
    while not index.stopped.is_set():
        if (is_up := (fault := index.fault) is None) != told:
            told, news = is_up, Problem(detail=fault or "the chain answers")
            yield ServerSentEvent(event="up" if is_up else "down", data=news, retry=_RECONNECT_MILLISECONDS)
        while sent < len(happenings):
            happening, sent = happenings[sent], sent + 1
            if task in (None, happening.task):
                yield ServerSentEvent(id=str(sent), data=ChainEvent(**happening._asdict()))
        await asyncio.sleep(_STREAM_POLL_SECONDS)


@router.get("/metrics", response_class=Response, responses={200: {"content": {_PROMETHEUS: {}}}})
def metrics(service: Serving) -> Response:
    """It answers while the chain is down too, with `bgfl_chain_up 0` and what was last read."""
    return Response(generate_latest(_Figures(service)), media_type=_PROMETHEUS)


class _Figures(Collector):
    def __init__(self, service: ApiState) -> None:
        self._service = service

    def collect(self) -> list[Metric]:
        try:
            self._service.index.catch_up()
            is_up = True
        except UnavailableError:
            is_up = False
        with self._service.answers.client.reader.changed:
            return [GaugeMetricFamily("bgfl_chain_up", "Whether the chain answers.", is_up), *self._families()]

    def _families(self) -> Iterator[Metric]:
        reader = self._service.answers.client.reader
        nodes = sum(Role.NODE in member.roles for member in reader.state.members.values())
        yield GaugeMetricFamily("bgfl_chain_block", "The last block that was read.", reader.block)
        yield GaugeMetricFamily("bgfl_nodes", "Admitted nodes.", nodes)
        tasks = GaugeMetricFamily("bgfl_tasks", "Tasks, by state.", labels=["state"])
        states = Counter(task.state for task in reader.state.tasks.values())
        for state in State:
            tasks.add_metric([state.name.lower()], states[state])
        versions = CounterMetricFamily("bgfl_versions", "Versions made.", labels=["task"])
        submissions = CounterMetricFamily("bgfl_submissions", "Submissions decided.", labels=["task", "outcome"])
        best = GaugeMetricFamily("bgfl_best_score", "The best validation score.", labels=["task", "metric"])
        credit = GaugeMetricFamily("bgfl_credit", "Credit in each running task.", labels=["task", "address"])
        for task in reader.state.tasks.values():
            label = str(task.number)
            versions.add_metric([label], task.head.number)
            for outcome, count in Counter(each.outcome for each in task.submissions).items():
                if outcome is not None:
                    submissions.add_metric([label, outcome.name.lower()], count)
            if task.best and (score := task.score_of(task.best)) is not None:
                best.add_metric([label, task.label.metric], score)
            for seat in () if task.is_over else task.seats.values():
                credit.add_metric([label, seat.account], seat.credit / ONE)
        yield from (tasks, versions, submissions, best, credit)
