"""Answering a publisher's question about a dataset."""

import logging
import threading
import time
from pathlib import Path

from cachetools import LRUCache

from bgfl.chain.authorship import check_asked
from bgfl.chain.client import Chain
from bgfl.chain.state import Survey
from bgfl.data.code_bundle import MAX_CODE_BYTES
from bgfl.data.packages import MissingPackageError, check_packages
from bgfl.data.raw import noting_faults
from bgfl.data.sources import read_source
from bgfl.data.summarising import file_form, summarise
from bgfl.data.summed_statistics import blank_of
from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.identity import seal_to
from bgfl.local.files import write_atomically
from bgfl.node.circle import KeptCircle, masked_share
from bgfl.node.joining import CannotJoinError, check_columns, offered_dataset, own_file
from bgfl.node.site import Dataset, Site
from bgfl.protocol.circles import ONLY_IN_A_SUM, Outline, SumRequest
from bgfl.protocol.errors import InputError, ProtocolError
from bgfl.protocol.limits import MAX_SPECIFICATION_BYTES
from bgfl.protocol.statistics import ANSWER_SECONDS, Question, Statistics
from bgfl.protocol.task import code_digest
from bgfl.protocol.trust import UnapprovedCodeError

log = logging.getLogger(__name__)

_ONE_FILE_AT_A_TIME = threading.Lock()
_FETCH_SECONDS = 20
_recent: LRUCache[tuple[Path, int, bytes], Statistics] = LRUCache(4)
"""So that the steps of a masked sum read the file once."""


def is_awaited(survey: Survey, address: str) -> bool:
    return address not in survey.answers and time.time() < survey.asked + ANSWER_SECONDS


def answer(site: Site, chain: Chain, kubo: KuboClient, survey: Survey) -> None:
    try:
        content, remark = _Answer(site, chain, kubo, survey).reply()
    except CannotJoinError as error:
        log.warning("survey %d: not answering: %s. %s", survey.number, error, error.detail)
        content, remark = None, str(error)
    key = chain.reader.state.members[survey.publisher].encryption_key
    chain.answer(survey.number, None if content is None else kubo.add(seal_to(key, content)), remark)
    chain.catch_up()


class _Answer:
    def __init__(self, site: Site, chain: Chain, kubo: KuboClient, survey: Survey) -> None:
        self._site, self._chain, self._kubo, self._survey = site, chain, kubo, survey
        try:
            self._question = Question.from_bytes(survey.question)
            self._dataset = offered_dataset(site, self._question.dataset, survey.publisher)
            check_asked(chain, survey)
        except ProtocolError as error:
            reason = "it cannot read the question, or confirm that the publisher signed it"
            raise CannotJoinError(reason, error) from None
        if not chain.reader.state.members[survey.publisher].encryption_key:
            raise CannotJoinError("the publisher has shown no key to seal an answer to")
        self._kept = KeptCircle(site.folder, self._question.dataset)

    def reply(self) -> tuple[bytes | None, str]:
        """What to seal to the publisher, and what to say on the chain."""
        survey, circle = self._survey, self._kept.read()
        # A site that left its circle by answering openly would uncover its fellows in the earlier sums.
        is_open = self._dataset.open_updates and not circle
        if self._question.request:
            return (None, "it answers openly") if is_open else self._share(self._question.request)
        statistics = self._statistics(survey.number)
        if not is_open:
            return Outline(blank=blank_of(statistics), circle=circle).to_bytes(), ONLY_IN_A_SUM
        log.info("survey %d: sending statistics of %d rows to %s", survey.number, statistics.rows, survey.publisher)
        return statistics.to_bytes(), ""

    def _share(self, cid: str) -> tuple[bytes | None, str]:
        chain, survey = self._chain, self._survey
        try:
            request = SumRequest.from_bytes(self._kubo.cat(cid, MAX_SPECIFICATION_BYTES, _FETCH_SECONDS))
        except ProtocolError as error:
            raise CannotJoinError("it cannot read the request for a sum", error) from None
        due = next((each for each in request.sums if chain.identity.address in each.circle), None)
        if due is None:
            return None, "it is in none of the sums"
        statistics = self._statistics(request.roll_call)
        with _ONE_FILE_AT_A_TIME:
            self._kept.enter(chain, due.circle, request.roll_call)
            share = masked_share(chain, survey, request, due, statistics)
        names = ", ".join(map(chain.reader.state.name_of, due.circle))
        log.info("survey %d: sending masked statistics to %s, in one sum of %s", survey.number, survey.publisher, names)
        return share, ""

    def _statistics(self, roll_call: int) -> Statistics:
        question, path = self._question.model_copy(update={"request": None}), own_file(self._dataset)
        if self._dataset.budget:
            raise CannotJoinError("its dataset has a privacy budget, so it gives no statistics")
        check_columns(self._dataset, question.data)
        code, name = self._code(), (self._site.folder, roll_call, question.to_bytes())
        with _ONE_FILE_AT_A_TIME:
            if name not in _recent:
                _recent[name] = summarised(path, self._dataset, question, code)
            return _recent[name]

    def _code(self) -> bytes | None:
        if self._question.code is None:
            return None
        try:
            code = bytes(self._kubo.cat(self._question.code, MAX_CODE_BYTES, _FETCH_SECONDS))
            self._site.trust.check_digest(code_digest(code), self._survey.publisher)
            check_packages((), code)
        except UnapprovedCodeError as error:
            # There is no task yet that `bgfl approve` could show. Each publisher has one file, so none fills the disk.
            write_atomically(copy := self._site.folder / "unapproved" / f"{self._survey.publisher}.txt", code)
            advice = f'Read it in {copy}, and to approve it add "{code_digest(code)}" to trust.code in the site file.'
            raise CannotJoinError(str(error), advice) from None
        except MissingPackageError as error:
            raise CannotJoinError(str(error)) from None
        except (InputError, ProtocolError, UnicodeError) as error:
            raise CannotJoinError("it cannot load the task's code; its log says why", error) from None
        return code


def summarised(path: Path, dataset: Dataset, question: Question, code: bytes | None) -> Statistics:
    data, offered = question.data, dataset.offered_columns
    try:
        with noting_faults():
            source = read_source(path, data.model_copy(update={"missing": ()}), code)  # each is weighed later
            found = summarise(source, data, dataset.min_rows, offered)
        form = file_form(source, path.suffix, offered) if question.for_client else found.form
        return found.model_copy(update={"form": form})
    except (InputError, ValueError) as error:
        reason = "it cannot read its dataset, or that lacks a column or has too few rows; its log says which"
        raise CannotJoinError(reason, error) from None
