"""A node whose rows lie on its site's devices. It is their edge server, and to the consortium they are one node."""

from collections.abc import Callable

from bgfl.chain.state import Task
from bgfl.leader.session import TaskSession
from bgfl.node.joining import CannotJoinError
from bgfl.node.trainer import round_of, step_seed
from bgfl.protocol.errors import BgflError, UnavailableError
from bgfl.protocol.messages import StepId
from bgfl.protocol.task import Specification
from bgfl.protocol.tensors import Tensors
from bgfl.split.crew import Crew
from bgfl.split.edge import EdgeServer


def gather_crew(edge: EdgeServer, task: Task, specification: Specification, announce: Callable[[str], None]) -> Crew:
    """While the devices that may have rows are away, this raises UnavailableError, and the node tries again."""
    crew = Crew(edge, specification, task.publisher, announce)
    try:
        crew.gather()
    except BgflError as error:
        crew.close()
        if isinstance(error, UnavailableError):
            raise
        raise CannotJoinError("its devices cannot take the task; its log says why", error) from None
    return crew


class CrewTrainer:
    def __init__(self, session: TaskSession, crew: Crew) -> None:
        self._session, self._crew = session, crew
        crew.prepare(session.context.new_learner(), session.context.store.frozen())

    def train(self, base: Tensors, place: StepId) -> Tensors:
        return self._crew.train(base, step_seed(self._session, place), round_of(self._session))
