"""The HTTP server."""

import socket
import threading
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version
from types import FrameType

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from bgfl.api.answers import Answers
from bgfl.api.guards import HostGuard, SizeGuard
from bgfl.api.index import Index
from bgfl.api.page import dashboard_page
from bgfl.api.routes import events, read, write
from bgfl.api.service import ApiState
from bgfl.api.uploads import MAX_UPLOAD_BYTES, UploadPublisher
from bgfl.chain.abi import RevertError
from bgfl.chain.state import UnknownTaskError
from bgfl.client.client import Client
from bgfl.client.lookup import NoAccessError, NotFoundError
from bgfl.protocol.errors import BgflError, InputError, TaskFailedError, UnavailableError

_STATUSES: dict[type[BgflError], int] = {
    UnknownTaskError: 404,
    NotFoundError: 404,
    NoAccessError: 403,
    InputError: 400,
    RevertError: 409,
    TaskFailedError: 409,
    UnavailableError: 503,
    BgflError: 502,
}


class ApiServer(uvicorn.Server):
    """It listens from the moment that it is made, so `url` is known even for port 0."""

    def __init__(self, client: Client, token: str, host: str, port: int, names: Collection[str] = ()) -> None:
        self._service = ApiState(Answers(client), Index(client.reader), UploadPublisher(client), token)
        is_v6 = ":" in host
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
        except OSError as error:
            raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{host}]' if is_v6 else host}:{self._socket.getsockname()[1]}"
        app = _app(self._service, (host, *names))
        super().__init__(uvicorn.Config(app, lifespan="off", log_level="warning", timeout_graceful_shutdown=5))

    def serve_forever(self) -> None:
        """Until a signal, or `stop`."""
        self._service.index.start()
        threading.Thread(target=self._resume_tasks, daemon=True).start()
        self.run([self._socket])

    def stop(self) -> None:
        self._service.index.stopped.set()
        self.should_exit = True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Ends the event streams, which would otherwise hold the server open."""
        self.stop()

    def _resume_tasks(self) -> None:
        index = self._service.index
        while not index.stopped.is_set():
            try:
                index.catch_up()
            except UnavailableError:
                index.stopped.wait(1)
            else:
                with suppress(NoAccessError):
                    self._service.uploads.resume()
                return


def _app(service: ApiState, names: Collection[str]) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="BGFL", version=version("bgfl"), docs=None)
    app.state.service = service
    for routes in (read, write, events):
        app.include_router(routes.router, prefix="/v1")

    @app.get("/", include_in_schema=False)
    async def dashboard() -> HTMLResponse:
        return HTMLResponse(dashboard_page())

    app.add_exception_handler(BgflError, _problem)
    app.add_middleware(SizeGuard, max_body_size=MAX_UPLOAD_BYTES)
    app.add_middleware(HostGuard, names=names)
    return app


async def _problem(request: Request, error: Exception) -> Response:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error)}, status, {"Retry-After": "1"} if status == 503 else None)
