"""Asking the sites for a dataset's statistics, and pooling what they answer."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from bgfl.chain.client import Chain
from bgfl.chain.state import Survey
from bgfl.data.cells import label_key, name_key
from bgfl.data.raw import listed
from bgfl.ipfs.kubo import KuboClient
from bgfl.protocol.base import Record
from bgfl.protocol.errors import InputError, ProtocolError, UnavailableError
from bgfl.protocol.limits import MIB
from bgfl.protocol.pooling import Pool, Voice
from bgfl.protocol.statistics import ANSWER_SECONDS, Question, Statistics
from bgfl.publisher.publishing import introduce, invited_nodes

_MOST_BYTES, _FETCH_SECONDS, _FETCHES_AT_ONCE = 16 * MIB, 20, 8


class SurveyResult(Record):
    """Nodes are named as they were admitted."""

    dataset: str
    pooled: Statistics
    rows: dict[str, int]
    """Of each node that answered."""
    refusals: dict[str, str]
    outliers: dict[str, list[str]]
    """The columns in which a node lies far from the rest, and was left out."""

    @property
    def notes(self) -> list[str]:
        far = [f"{node} lies far from the other sites in {listed(names)}." for node, names in self.outliers.items()]
        silent = [
            f"{count} of the nodes gave none, because {why}." for why, count in Counter(self.refusals.values()).items()
        ]
        return [f"Statistics of {self.pooled.rows:,} rows came from {len(self.rows)} of the nodes.", *silent, *far]


def survey(
    chain: Chain, kubo: KuboClient, question: Question, participants: Sequence[str], seconds: float
) -> SurveyResult:
    consortium = chain.reader.refresh()
    introduce(chain, consortium)
    nodes, transaction = invited_nodes(chain, consortium, participants), chain.ask(question)
    asked = next(
        each for each in reversed(list(chain.reader.refresh().surveys.values())) if each.transaction == transaction
    )
    give_up = time.monotonic() + min(seconds, ANSWER_SECONDS)
    chain.reader.follow_until(lambda: all(node in asked.answers for node in nodes) or time.monotonic() > give_up)
    with ThreadPoolExecutor(_FETCHES_AT_ONCE) as threads:
        heard = dict(zip(nodes, threads.map(lambda node: _opened(chain, kubo, asked, node), nodes), strict=True))
    refusals = {consortium.name_of(node): said for node, said in heard.items() if isinstance(said, str)}
    voices = [
        Voice(consortium.name_of(node), consortium.members[node].organisation or node, said.rows, said)
        for node, said in heard.items()
        if isinstance(said, Statistics)
    ]
    if not voices:
        reasons = "".join(f"\n  {count} because {reason}" for reason, count in Counter(refusals.values()).items())
        raise InputError(f"no site gave statistics of the dataset '{question.dataset}'{reasons}")
    pool = Pool(name_key, label_key)
    return SurveyResult(
        dataset=question.dataset,
        pooled=pool.of(voices),
        rows={voice.node: voice.said.rows for voice in voices},
        refusals=refusals,
        outliers={node: columns for node, columns in pool.outliers.items() if columns},
    )


def _opened(chain: Chain, kubo: KuboClient, asked: Survey, node: str) -> Statistics | str:
    """Or why there are none."""
    if (answer := asked.answers.get(node)) is None:
        return "it did not answer in time"
    try:
        sealed = b"" if answer.refusal else bytes(kubo.cat(answer.statistics, _MOST_BYTES, _FETCH_SECONDS))
        return answer.refusal or Statistics.from_bytes(chain.identity.open(sealed))
    except ProtocolError, UnavailableError:
        return "its answer cannot be fetched or read"
