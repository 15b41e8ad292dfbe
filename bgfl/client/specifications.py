"""What tasks predict and how they are set, from their specifications on IPFS, which need no key."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from bgfl.chain.state import Task
from bgfl.client.views import SpecificationView
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.store import fetch_specification
from bgfl.protocol.errors import BgflError
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.task import Specification

_ON_CHAIN = ("name", "description", "dataset")


class Specifications:
    """Each is read once. One that IPFS does not supply at once holds no answer up, and is asked for again next time."""

    def __init__(self, kubo: KuboClient) -> None:
        self._kubo = kubo
        self._known: dict[str, SpecificationView] = {}

    def of(self, task: Task) -> SpecificationView | None:
        return self.of_all([task])[0]

    def of_all(self, tasks: Iterable[Task]) -> list[SpecificationView | None]:
        tasks = list(tasks)
        missing = [task for task in tasks if task.specification not in self._known]
        here = at_hand(self._kubo, [task.specification for task in missing])
        for task in missing:
            if task.specification in here:
                self.wait_for(task)
        return [self._known.get(task.specification) for task in tasks]

    def wait_for(self, task: Task) -> SpecificationView | None:
        """For a caller who cannot ask again."""
        with suppress(BgflError):
            self._known[task.specification] = _view(fetch_specification(self._kubo, task.specification))
        return self._known.get(task.specification)


def at_hand(kubo: KuboClient, cids: Iterable[str]) -> set[str]:
    """The files that can be read with no long wait; none, if IPFS is down."""
    try:
        return set(kubo.prefetch(list(set(cids))))
    except BgflError:
        return set()


def _view(specification: Specification) -> SpecificationView:
    settings, schema = specification.settings, specification.data_schema
    return SpecificationView(
        kind=schema.kind,
        target=schema.data.target,
        classes=schema.classes,
        columns=tuple(column.name for column in schema.columns),
        input_shape=schema.input_shape,
        model_bytes=specification.manifest.moving_bytes,
        steps=settings.step.count,
        settings=_in_effect(settings),
    )


def beyond_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a view's settings that are not defaults, without those that the chain names too."""
    usual = _in_effect(TaskSettings())
    return {name: value for name, value in settings.items() if value != usual.get(name) and name not in _ON_CHAIN}


def _in_effect(settings: TaskSettings) -> dict[str, Any]:
    implied = {"credit": settings.credit_rule, "screening": settings.screens}
    return dict(_dotted(settings.model_dump(mode="json"))) | implied


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
