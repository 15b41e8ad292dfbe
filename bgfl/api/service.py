"""What every route works with."""

import secrets
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Path, Query, Request

from bgfl.api.answers import Answers
from bgfl.api.index import Index
from bgfl.api.uploads import UploadPublisher
from bgfl.api.views import Problem, Window

LARGEST_PAGE = 1000


@dataclass(frozen=True)
class ApiState:
    answers: Answers
    index: Index
    uploads: UploadPublisher
    token: str = field(repr=False)
    instance: str = field(default_factory=lambda: secrets.token_hex(8))

    def current(self) -> Answers:
        """Up to date with the chain, or `UnavailableError`."""
        self.index.catch_up()
        return self.answers


async def service_of(request: Request) -> ApiState:
    service: ApiState = request.app.state.service
    return service


async def _window(
    offset: Annotated[int, Query(ge=0, lt=2**32)] = 0, limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 100
) -> Window:
    return Window(offset, limit)


Serving = Annotated[ApiState, Depends(service_of)]
Paging = Annotated[Window, Depends(_window)]
Address = Annotated[str, Path(pattern="^0x[0-9a-fA-F]{40}$")]

_MEANINGS = {
    400: "The task or its validation rows cannot be used.",
    401: "The token is missing or wrong.",
    403: "The server's key is not entitled to this, or the server has no key.",
    404: "There is no such task, group, submission, version or node.",
    409: "The task's state does not allow this.",
    413: "The upload is past the limit.",
    502: "The chain or IPFS answered with something that breaks the protocol.",
    503: "The chain or IPFS cannot be reached.",
}


def problems(*codes: int) -> dict[int | str, dict[str, object]]:
    return {code: {"model": Problem, "description": _MEANINGS[code]} for code in codes}
