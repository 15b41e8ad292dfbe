"""The routes that need the token: they spend the server's key, or hand out what it unseals."""

import os
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, File, Response, Security, UploadFile
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer

from bgfl.api.downloads import zipped_model
from bgfl.api.guards import TokenRoute
from bgfl.api.service import Serving, problems
from bgfl.client import views
from bgfl.client.lookup import find_submission, find_version
from bgfl.protocol.ledger import LedgerRecord
from bgfl.protocol.limits import MIB

router = APIRouter(
    route_class=TokenRoute, dependencies=[Security(HTTPBearer(auto_error=False))], responses=problems(401)
)
_FAILURES = problems(403, 404, 502, 503)
_ZIP, _BYTES = "application/zip", "application/octet-stream"


def _file_of(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": _FAILURES | {200: {"content": {media_type: {}}}}}


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


@router.get("/token", status_code=204)
async def check_token() -> None:
    """Succeeds if the token is right."""


@router.post("/tasks", status_code=201, responses=problems(400, 403, 409, 413, 502, 503))
def publish(
    service: Serving,
    task: Annotated[UploadFile, File(description="The task file, as `bgfl init` writes it.")],
    response: Response,
    validation: Annotated[
        UploadFile | None, File(description="Rows for all to read, if any. The name's ending gives the format.")
    ] = None,
) -> views.TaskStatus:
    """Answers once the task is on the chain. The server then waits for nodes to join, and groups them."""
    service.index.catch_up()
    number = service.uploads.publish(
        task.file, validation.file if validation else None, (validation and validation.filename) or ""
    )
    response.headers["Location"] = f"/v1/tasks/{number}"
    return service.answers.client.status(number)


@router.post("/tasks/{task}/cancel", responses=_FAILURES | problems(409))
def cancel(service: Serving, task: int) -> views.TaskStatus:
    return service.current().client.cancel(task)


@router.get("/tasks/{task}/submissions/{submission}/record", responses=_FAILURES)
def record(service: Serving, task: int, submission: int) -> LedgerRecord:
    """The ledger record itself: signed updates, losses and rulings."""
    client = service.current().client
    found = client.reader.state.task(task)
    cid = find_submission(found, submission).record
    return client.store(found).record(cid)


@router.get("/tasks/{task}/models/{version}/weights", **_file_of(_BYTES))
def weights(service: Serving, task: int, version: int) -> Response:
    """A safetensors file whose SHA-256 is the version's digest."""
    client = service.current().client
    found = client.reader.state.task(task)
    model = find_version(found, version).model
    client.verify(task, version)
    name = f"task-{task}-version-{version}.safetensors"
    return Response(client.store(found).get(*model).data, media_type=_BYTES, headers=_attachment(name))


@router.get("/tasks/{task}/models/{version}/download", **_file_of(_ZIP))
def download(service: Serving, task: int, version: int) -> Response:
    """The folder that `bgfl export` writes, zipped, with the ONNX file unless the model has code of its own."""
    name = f"task-{task}-version-{version}"
    archive = zipped_model(service.current().client, task, version, name)

    def chunks() -> Iterator[bytes]:
        with archive:
            yield from iter(lambda: archive.read(MIB), b"")

    size = {"Content-Length": str(os.fstat(archive.fileno()).st_size)}
    return StreamingResponse(chunks(), media_type=_ZIP, headers=_attachment(f"{name}.zip") | size)
