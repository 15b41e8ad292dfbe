"""Asking the sites for a dataset's statistics, and pooling what they answer."""

from collections import Counter
from collections.abc import Sequence

from bgfl.chain.state import Survey
from bgfl.data.cells import label_key, name_key
from bgfl.data.raw import listed
from bgfl.protocol.base import Record
from bgfl.protocol.circles import Outline
from bgfl.protocol.errors import InputError, ProtocolError
from bgfl.protocol.limits import MIB
from bgfl.protocol.masking.pads import LEAST_ORGANISATIONS
from bgfl.protocol.pooling import Pool, Voice
from bgfl.protocol.statistics import Question, Statistics
from bgfl.publisher.asking import UNREADABLE, Asker
from bgfl.publisher.publishing import introduce, invited_nodes
from bgfl.publisher.summing import Summing

_MOST_BYTES = 16 * MIB


class NoStatisticsError(InputError):
    pass


class MaskedSum(Record):
    """`outliers` are the columns in which one of the nodes lies far from the rest. Not all have those in `lacking`."""

    nodes: tuple[str, ...]
    rows: int
    outliers: tuple[str, ...]
    lacking: tuple[str, ...]
    is_earlier: bool

    @property
    def notes(self) -> list[str]:
        who = ", ".join(self.nodes)
        said = {
            f"{who} answered within one masked sum.": True,
            "Not all of them answered now, so that sum is from an earlier survey.": self.is_earlier,
            f"One lies far from the others in {listed(self.outliers)}, so those figures are rough.": self.outliers,
            f"It leaves out {listed(self.lacking)}: one of them has too few values, or of another kind.": self.lacking,
        }
        return [text for text, applies in said.items() if applies]


class SurveyResult(Record):
    """Nodes are named as they were admitted."""

    dataset: str
    pooled: Statistics
    rows: dict[str, int]
    """Of each node that answered openly."""
    refusals: dict[str, str]
    outliers: dict[str, list[str]]
    """The columns in which a node lies far from the rest, and was left out."""
    sums: tuple[MaskedSum, ...] = ()

    @property
    def notes(self) -> list[str]:
        far = [f"{node} lies far from the other sites in {listed(names)}." for node, names in self.outliers.items()]
        silent = [
            f"{count} of the nodes gave none, because {why}." for why, count in Counter(self.refusals.values()).items()
        ]
        nodes, summed = len(self.rows) + sum(len(each.nodes) for each in self.sums), [e.notes for e in self.sums]
        return [
            f"Statistics of {self.pooled.rows:,} rows came from {nodes} of the nodes.",
            *map(" ".join, summed),
            *silent,
            *far,
        ]


def survey(asker: Asker, question: Question, participants: Sequence[str], histograms: bool = True) -> SurveyResult:
    """Under masks, `histograms` take one more question."""
    consortium = asker.chain.reader.refresh()
    introduce(asker.chain, consortium)
    name_of, nodes = consortium.name_of, invited_nodes(asker.chain, consortium, participants)
    asked = asker.ask(question, nodes)
    heard = _heard(asker, asked, nodes)
    if fellows := {n for each in heard.values() if isinstance(each, Outline) for n in each.circle} - heard.keys():
        asker.wait(asked, known := sorted(fellows & consortium.members.keys()))
        heard |= {node: said for node, said in _heard(asker, asked, known).items() if isinstance(said, Outline)}
    summing = Summing(asker, question, asked, {node: said for node, said in heard.items() if isinstance(said, Outline)})
    if histograms:
        summing.add_histograms()
    refusals = {node: said for node, said in heard.items() if isinstance(said, str)} | summing.refusals
    voices = [
        Voice(name_of(node), consortium.members[node].organisation or node, said.rows, said)
        for node, said in heard.items()
        if isinstance(said, Statistics)
    ]
    rows, sums = {voice.node: voice.said.rows for voice in voices}, []
    for circle, opened in summing.opened.items():
        names, said = tuple(map(name_of, circle)), opened.statistics
        voices.append(Voice(f"The sum of {', '.join(names)}", str(circle), said.rows, said, LEAST_ORGANISATIONS))
        outliers, lacking, is_earlier = tuple(opened.rough), tuple(opened.lacking), circle in summing.earlier
        sums.append(MaskedSum(nodes=names, rows=said.rows, outliers=outliers, lacking=lacking, is_earlier=is_earlier))
    if not voices:
        reasons = "".join(f"\n  {count} because {reason}" for reason, count in Counter(refusals.values()).items())
        raise NoStatisticsError(f"no site gave statistics of the dataset '{question.dataset}'{reasons}")
    pool = Pool(name_key, label_key)
    return SurveyResult(
        dataset=question.dataset,
        pooled=pool.of(voices),
        rows=rows,
        refusals={name_of(node): why for node, why in refusals.items()},
        outliers={node: columns for node, columns in pool.outliers.items() if columns},
        sums=tuple(sums),
    )


def _heard(asker: Asker, asked: Survey, nodes: Sequence[str]) -> dict[str, Statistics | Outline | str]:
    """Text says why a node gave neither."""

    def parsed(node: str, content: bytes) -> Statistics | Outline | str:
        try:
            return (Outline if asked.answers[node].refusal else Statistics).from_bytes(content)
        except ProtocolError:
            return UNREADABLE

    answers = asker.answers(asked, nodes, _MOST_BYTES)
    return {node: said if isinstance(said, str) else parsed(node, said) for node, said in answers.items()}
