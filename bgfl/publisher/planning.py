"""Drafting a task with what the sites say of their rows, and with the publisher's own rows if it has any."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bgfl.chain.client import Chain
from bgfl.data.model_file import run_model_file
from bgfl.data.pooled_schema import schema_from, with_sites_categories
from bgfl.data.preprocessing import encode, fit_schema
from bgfl.data.sources import Data, Source, choose_data_settings, read_source, source_of
from bgfl.data.stand_ins import StandIns, stand_in_rows
from bgfl.ipfs.kubo import KuboClient
from bgfl.protocol.errors import DataError, InputError
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.statistics import Question, Statistics
from bgfl.protocol.task import ScoredBy
from bgfl.publisher.asking import Asker
from bgfl.publisher.drafting import Draft, draft_on
from bgfl.publisher.initial_model import blueprint_for, model_code
from bgfl.publisher.surveying import NoStatisticsError, survey

_GIVE_EXAMPLE = 'Set example = "FILE" to made-up or public rows in the form that the sites hold; it is not published'
_CATEGORY_SECONDS = 30


def check_suits_sites(settings: TaskSettings) -> None:
    """Refuses what voters could only do with rows in common."""
    needs_rows = {
        "stop.target": settings.stop.target is not None,
        "stop.patience": settings.stop.patience,
        'verify = "light"': settings.verify == "light",
        'credit = "sigmoid"': settings.credit_rule == "sigmoid",
        "imdus.claims": settings.imdus.claims,
        "split": settings.split != "off",
    }
    if named := [name for name, is_used in needs_rows.items() if is_used]:
        raise InputError(f'{named[0]} needs validation rows that all sites read: set validation = "FILE"')


@dataclass(frozen=True)
class Planner:
    """`signer` is called only if the sites are asked. `working` is held except while it waits for them."""

    signer: Callable[[], Chain]
    kubo: KuboClient
    note: Callable[[str], None]
    working: AbstractContextManager[object]

    def with_rows(self, settings: TaskSettings, rows: Data, scored_by: ScoredBy) -> Draft:
        """The rows fix the schema, and the sites add their categories. Where the sites score, they are not shared."""
        with self.working:
            source = source_of(rows, settings.data, model_code(settings.model))
            data, notes = choose_data_settings(source, settings.data)
            settings, schema = settings.model_copy(update={"data": data}), fit_schema(source, data)
        for text in notes:
            self.note(text)
        if any(column.categories for column in schema.columns) and not settings.privacy.guarantee:
            self.note("Asking the sites for their categories.")
            try:
                schema = with_sites_categories(schema, self._pooled(settings, _CATEGORY_SECONDS, histograms=False))
            except InputError as error:
                self.note(f"The model will know only the categories of {source.origin}, since {error}")
        with self.working:
            blueprint = blueprint_for(settings, schema)
            return draft_on(settings, blueprint, encode(source, blueprint.data_schema), scored_by)

    def without_rows(self, settings: TaskSettings) -> Draft:
        check_suits_sites(settings)
        if settings.example:
            return self.with_rows(settings, settings.example, "sites")
        self.note("No validation rows are shared, so each site scores on its own. Asking for their statistics.")
        code = model_code(settings.model)
        try:
            pooled = self._pooled(settings, settings.selection.window, histograms=True)
        except NoStatisticsError as error:
            raise NoStatisticsError(f"{error}\nA task can also do without them. {_GIVE_EXAMPLE}.") from None
        if settings.privacy.guarantee:
            self.note(f"privacy.epsilon does not cover those statistics. To ask for none: {_GIVE_EXAMPLE}.")
        with self.working:
            if pooled.form is None and (pooled.arrays or pooled.columns):
                blueprint = blueprint_for(settings, schema_from(pooled, settings.data))
                return draft_on(settings, blueprint, stand_in_rows(blueprint.data_schema), "sites")
            with _made_up(pooled, settings, code) as source:
                return _draft_as_given(settings, source, pooled)

    def _pooled(self, settings: TaskSettings, seconds: float, histograms: bool) -> Statistics:
        asker = Asker(self.signer(), self.kubo, min(seconds, settings.selection.window))
        functions = run_model_file(code := model_code(settings.model)).keys()
        is_client = "make_client" in functions
        reader = self.kubo.add(code) if code and "load_data" in functions and not is_client else None
        fields = {"dataset": settings.dataset, "data": settings.data, "code": reader, "for_client": is_client}
        question = Question.from_user(fields, "the task")
        found = survey(asker, question, settings.selection.participants, histograms)
        for text in found.notes:
            self.note(text)
        return found.pooled


@contextmanager
def _made_up(pooled: Statistics, settings: TaskSettings, code: bytes | None) -> Iterator[Source]:
    """Rows for code that takes them unencoded. It may well need more of them than their form."""
    from bgfl.data.forms import made_up  # it imports PyTorch

    if pooled.form is None:
        raise DataError(f"most sites describe no columns, and no examples that are all of one form. {_GIVE_EXAMPLE}.")
    try:
        with TemporaryDirectory() as folder:
            if pooled.form.holder == "file":
                source = read_source(StandIns(pooled).write(Path(folder, "made-up")), settings.data, code)
                yield source.take(np.arange(len(source)))  # a part gets a copy that outlasts the folder
            else:
                yield made_up(pooled, settings.data)
    except (InputError, TypeError, ValueError) as error:
        advice = f"The code was tried on random rows in the sites' form. If it needs real ones: {_GIVE_EXAMPLE}."
        raise InputError(f"{error}\n{advice}") from error


def _draft_as_given(settings: TaskSettings, source: Source, pooled: Statistics) -> Draft:
    if pooled.target:
        kind = "classification" if pooled.target.kind == "category" else "regression"
        settings = settings.changed({"data.kind": kind})
    blueprint = blueprint_for(settings, fit_schema(source, settings.data))
    return draft_on(settings, blueprint, encode(source, blueprint.data_schema), "sites")
