"""Choosing how a step's changes are screened: on the shared rows, or with none."""

from collections.abc import Mapping

from bgfl.protocol.merging import Changes
from bgfl.verify.context import TaskContext
from bgfl.verify.readings import Readings
from bgfl.verify.site_screening import SiteScreening
from bgfl.verify.steps import StepInput


def screener_for(
    context: TaskContext,
    given: StepInput,
    changes: Changes,
    others_weight: int,
    sizes: Mapping[int, int],
    doubts: list[str],
) -> Readings | SiteScreening:
    """`sizes` gives that of each seat's latest update in the task."""
    if context.task.label.scored_by == "sites":
        return SiteScreening(context, given, changes, sizes)
    prober = context.evaluator.prober(given.base, given.model, changes, others_weight)
    return Readings(context.task, prober, given.recorded.readings if given.recorded else None, sizes, doubts)
