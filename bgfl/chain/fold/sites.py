"""What sites say of their own rows: answers to surveys, and scores. A first word stands."""

from contextlib import suppress

from bgfl.chain import attested
from bgfl.chain.fold.event import Event, Handlers
from bgfl.chain.state import Answer, Consortium, Survey, Task
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.site_scores import ScoreReport


def apply_survey(consortium: Consortium, event: Event) -> None:
    number = event["survey"]
    if event.name == "Asked":
        survey = Survey(number, event["publisher"], event["question"], event["time"], event.transaction)
        consortium.surveys[number] = survey
    else:
        answer = Answer(cid_from_hash(event["statistics"]), event["refusal"])
        consortium.surveys[number].answers.setdefault(event["account"], answer)


def _attested(task: Task, event: Event) -> None:
    """Nothing that comes once the result is settled can change it."""
    if task.is_settled(event["time"]):
        return
    with suppress(ProtocolError):
        report = ScoreReport.from_bytes(event["report"])
        for submission, metrics in report.scores.items():
            if submission <= len(task.submissions):
                task.reports.setdefault(submission, {}).setdefault(
                    event["seat"], {str(name): value for name, value in metrics.items()}
                )
        if report.is_last and task.is_over:
            task.last_reports.add(event["seat"])
            task.has_all_reports = attested.have_all_reported(task)


HANDLERS: Handlers = {"Attested": _attested}
