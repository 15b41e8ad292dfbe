"""Asking a task's leaders which members their steps are waiting for. That is on a leader's word."""

from concurrent.futures import ThreadPoolExecutor

from bgfl.chain.client import Chain
from bgfl.client import viewing, views
from bgfl.ipfs.endpoints import Awaited, Endpoints
from bgfl.ipfs.kubo import KuboClient
from bgfl.net.routes import read
from bgfl.protocol.errors import BgflError

_SECONDS, _AT_ONCE, _LARGEST_ANSWER = 2, 32, 1 << 16


def with_members(status: views.TaskStatus, chain: Chain, kubo: KuboClient) -> views.TaskStatus:
    """A leader that cannot be asked from here remains all that its group is known to wait for."""
    consortium, endpoints = chain.reader.state, Endpoints(kubo, chain.connection.relay)
    task = consortium.task(status.task)

    def ask(wait: views.Wait) -> list[views.Wait]:
        if wait.what != "submission" or wait.group is None:
            return [wait]
        leader = consortium.members[wait.who[0].address]
        try:
            route = endpoints.route(leader.address, leader.endpoint)
            with route.post(f"/tasks/{task.number}/awaited", {}, [], _SECONDS) as reply:
                named = Awaited.from_bytes(bytes(read(reply, _LARGEST_ANSWER))).seats
        except BgflError, OSError, ValueError:
            return [wait]
        with chain.reader.changed:
            seats = sorted(named.intersection(task.groups[wait.group].members))
            members = tuple(viewing.who(consortium, task.seats[seat].account) for seat in seats)
        return [wait.model_copy(update={"what": "update", "who": members}), wait] if members else [wait]

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        waiting = tuple(each for waits in threads.map(ask, status.waiting) for each in waits)
    return status.model_copy(update={"waiting": waiting})
