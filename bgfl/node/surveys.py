"""Answering a publisher's question about a dataset."""

import logging
import threading
import time

from bgfl.chain.authorship import check_asked
from bgfl.chain.client import Chain
from bgfl.chain.state import Survey
from bgfl.data.raw import noting_faults
from bgfl.data.sources import read_source
from bgfl.data.summarising import summarise
from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.identity import seal_to
from bgfl.node.joining import CannotJoinError, check_columns, offered_dataset, own_file
from bgfl.node.site import Site
from bgfl.protocol.errors import InputError, ProtocolError
from bgfl.protocol.statistics import ANSWER_SECONDS, Question, Statistics

log = logging.getLogger(__name__)

_ONE_FILE_AT_A_TIME = threading.Lock()


def is_awaited(survey: Survey, address: str) -> bool:
    return address not in survey.answers and time.time() < survey.asked + ANSWER_SECONDS


def answer(site: Site, chain: Chain, kubo: KuboClient, survey: Survey) -> None:
    try:
        with _ONE_FILE_AT_A_TIME:
            statistics = _statistics(site, chain, survey)
    except CannotJoinError as error:
        log.warning("survey %d: not answering: %s. %s", survey.number, error, error.detail)
        chain.answer(survey.number, None, str(error))
    else:
        key = chain.reader.state.members[survey.publisher].encryption_key
        chain.answer(survey.number, kubo.add(seal_to(key, statistics.to_bytes())), "")
        log.info("survey %d: sent statistics of %d rows to %s", survey.number, statistics.rows, survey.publisher)
    chain.catch_up()


def _statistics(site: Site, chain: Chain, survey: Survey) -> Statistics:
    try:
        question = Question.from_bytes(survey.question)
        dataset = offered_dataset(site, question.dataset, survey.publisher)
        check_asked(chain, survey)
    except ProtocolError as error:
        raise CannotJoinError("it cannot read the question, or confirm that the publisher signed it", error) from None
    if not chain.reader.state.members[survey.publisher].encryption_key:
        raise CannotJoinError("the publisher has shown no key to seal an answer to")
    path = own_file(dataset)
    check_columns(dataset, question.data)
    try:
        with noting_faults():
            source = read_source(path, question.data.model_copy(update={"missing": ()}))  # each is weighed later
            return summarise(source, question.data, dataset.min_rows, dataset.offered_columns)
    except (InputError, ValueError) as error:
        raise CannotJoinError("its dataset lacks a column or has too few rows; its log says which", error) from None
