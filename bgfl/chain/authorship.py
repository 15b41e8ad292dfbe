"""Whether a task's publisher really signed it. Logs are only the endpoint's word, and a transaction is not."""

from bgfl.chain import abi, transactions
from bgfl.chain.client import Chain
from bgfl.chain.fold.consortium import published_task
from bgfl.chain.fold.event import Event
from bgfl.chain.format1 import contracts as format1
from bgfl.chain.state import Survey, Task
from bgfl.protocol.errors import ProtocolError


class ForgedTaskError(ProtocolError):
    pass


def check_signed(chain: Chain, task: Task) -> None:
    """The signature covers the CID of the specification, and so the task's code, and all its terms on the chain."""
    first = task.versions[0]
    sent = transactions.fetch(chain.rpc, first.transaction)
    with chain.reader.changed:
        earlier = [each for each in chain.reader.state.tasks.values() if each.number < task.number]
    expected = task.publisher, chain.connection.chain_id, chain.connection.contracts_of(task.number).release
    if (
        (sent.sender, sent.chain_id, sent.to) != expected
        or any(each.versions[0].transaction == first.transaction for each in earlier)
        or _terms(_as_sent(task, sent.data)) != _terms(task)
    ):
        raise ForgedTaskError(f"the chain's endpoint reports a task {task.number} that {task.publisher} did not sign")


def check_asked(chain: Chain, survey: Survey) -> None:
    sent, connection = transactions.fetch(chain.rpc, survey.transaction), chain.connection
    call = abi.function("Consortium", "ask").encode(survey.question)
    if (sent.sender, sent.chain_id, sent.to, sent.data) != (
        survey.publisher,
        connection.chain_id,
        connection.consortium,
        call,
    ):
        raise ProtocolError(f"the chain's endpoint reports a question that {survey.publisher} did not sign")


def _as_sent(task: Task, data: bytes) -> Task | None:
    publish, first = (
        format1.signatures()["publish"] if task.format == 1 else abi.function("TaskRelease", "publish"),
        task.versions[0],
    )
    if not data.startswith(publish.hash[:4]):
        return None
    fields = publish.arguments(data) | {"publisher": task.publisher, "time": task.published}
    return published_task(Event("Published", task.number, fields, first.block, first.transaction, task.format))


def _terms(task: Task | None) -> object:
    return task and (
        task.specification,
        task.validation,
        task.label,
        task.requirements,
        task.rules,
        task.readers,
        task.versions[0],
    )
