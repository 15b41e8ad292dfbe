"""Who gets an answer: the token, the size of an upload, and the names by which the server may be called."""

import hashlib
import hmac
import ipaddress
import os
import re
import secrets
from collections.abc import Callable, Collection, Coroutine
from pathlib import Path
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bgfl.local.files import PRIVATE, write_atomically
from bgfl.protocol.errors import InputError
from bgfl.protocol.limits import MIB

_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"\[?(.*?)\]?(?::\d*)?")
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def token_from(path: Path | None) -> str:
    """What `path` holds, which is made if it is absent; with no path, BGFL_TOKEN."""
    if path and not path.exists():
        write_atomically(path, secrets.token_urlsafe(32).encode() + b"\n", PRIVATE)
    token = (path.read_text("utf-8-sig", "replace") if path else os.environ["BGFL_TOKEN"]).strip()
    if not _TOKEN.fullmatch(token):
        raise InputError(f"the token in {path or 'BGFL_TOKEN'} must be 16 or more ASCII characters, with no space")
    return token


class TokenRoute(APIRoute):
    """Checks the token before the body is read. A dependency would run only after an upload had been stored."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            digests = (hashlib.sha256(each.encode()).digest() for each in (given, request.app.state.service.token))
            if not hmac.compare_digest(*digests) or scheme.lower() != "bearer":
                detail = "this needs the server's token, in the header `Authorization: Bearer TOKEN`"
                raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
            return await handle(request)

        return guarded


class SizeGuard(RequestBodyLimitMiddleware):
    """Names the limit to a client that declares more, before anything is read. Starlette stops the others at it."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared = Headers(scope=scope).get("Content-Length", "") if scope["type"] == "http" else ""
        if declared.isdecimal() and int(declared) > self.max_body_size:
            detail = f"an upload has at most {self.max_body_size // MIB} MiB; publish larger files with `bgfl publish`"
            await JSONResponse({"detail": detail}, 413)(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)


class HostGuard:
    """Answers to IP addresses, localhost and `names`, so that no web page can rebind its own name to the server."""

    def __init__(self, app: ASGIApp, names: Collection[str]) -> None:
        self._app, self._names = app, {"localhost", *map(str.lower, names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and not self._allows(Headers(scope=scope).get("Host", "")):
            app = JSONResponse({"detail": "the server does not answer to this name; see --allow-host"}, 421)
        await app(scope, receive, send_with_headers)

    def _allows(self, header: str) -> bool:
        host = _HOST.fullmatch(header.lower())
        try:
            return host is not None and (host[1] in self._names or bool(ipaddress.ip_address(host[1])))
        except ValueError:
            return False
