"""A site's part in a masked sum of statistics."""

import hashlib
from pathlib import Path

from bgfl.chain.client import Chain
from bgfl.chain.state import Survey
from bgfl.data.summed_statistics import HistogramSum, StatisticsSum
from bgfl.local.files import PRIVATE, write_atomically
from bgfl.node.joining import CannotJoinError
from bgfl.protocol.base import Record
from bgfl.protocol.circles import MOST_SUM_BYTES, ONLY_IN_A_SUM, Circle, Sum, SumRequest, could_be_formed
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.masking.pads import add_pads, derived
from bgfl.protocol.statistics import Statistics


class _Kept(Record):
    dataset: str
    circle: Circle


class KeptCircle:
    """The one circle in which a dataset has been summed. It outlasts restarts."""

    def __init__(self, folder: Path, dataset: str) -> None:
        self._dataset = dataset
        self.path = folder / "circles" / f"{hashlib.sha256(dataset.encode()).hexdigest()[:32]}.json"

    def read(self) -> Circle:
        try:
            return _Kept.from_bytes(self.path.read_bytes()).circle if self.path.exists() else ()
        except ProtocolError as error:
            raise CannotJoinError("it cannot read its circle; its log says why", f"{self.path}: {error}") from None

    def enter(self, chain: Chain, circle: Circle, roll_call: int) -> None:
        """Raises CannotJoinError unless a sum over these nodes hides this site."""
        state, kept = chain.reader.state, self.read()
        if kept and kept != circle:
            detail = f"Two sums would show their difference. To allow that, delete {self.path}."
            raise CannotJoinError("its dataset has been summed with other sites before", detail)
        members = [each for each in map(state.members.get, circle) if each and each.encryption_key]
        if not could_be_formed(circle, {each.address: each.organisation or each.address for each in members}):
            raise CannotJoinError("a sum needs nodes of three to five organisations")
        if not kept:
            answers = state.surveys[roll_call].answers if roll_call in state.surveys else {}
            if not all(node in answers and answers[node].refusal == ONLY_IN_A_SUM for node in circle):
                raise CannotJoinError("the sum has a site that did not offer to take part in one")
            write_atomically(self.path, _Kept(dataset=self._dataset, circle=circle).to_bytes(), PRIVATE)


def masked_share(chain: Chain, survey: Survey, request: SumRequest, due: Sum, own: Statistics) -> bytes:
    """The pads are bound to this one survey, and cancel only in the sum of the whole circle."""
    blank, nodes, identity = request.blank, len(due.circle), chain.identity
    if due.grids and len(due.grids) != len(blank.all_columns):
        raise CannotJoinError("the request has not one grid for each column")
    layout = HistogramSum(blank, nodes, due.grids) if due.grids else StatisticsSum(blank, nodes, survey.question)
    if 8 * layout.lanes > MOST_SUM_BYTES:
        raise CannotJoinError("the dataset has too many columns for a masked sum; leave some out with data.drop")
    share, connection = layout.written(own), chain.connection
    context = (
        f"survey {connection.chain_id} {connection.consortium} {survey.number} ".encode()
        + survey.question
        + due.to_bytes()
    )
    keys = {node: chain.reader.state.members[node].encryption_key for node in due.circle if node != identity.address}
    add_pads(
        [share], [(1 if identity.address < node else -1, derived(identity.agree(keys[node]), context)) for node in keys]
    )
    return share.astype("<u8").tobytes()
