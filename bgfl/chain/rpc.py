"""Standard Ethereum JSON-RPC over kept-alive connections."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from bgfl.net.client import Client, reason
from bgfl.protocol.errors import BgflError, InputError, UnavailableError
from bgfl.protocol.limits import MIB

_TIMEOUT = 30
_ANSWER_LIMIT = 1024 * MIB
_RESOURCE_UNAVAILABLE = -32002  # EIP-1474
_HEADERS = {"Content-Type": "application/json"}


class RpcError(BgflError):
    """The chain answered with an error. `data` is a revert's return value, where there is one."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(f"the chain refused the request: {error.get('message')}")
        data = error.get("data")
        self.data = data.get("result") if isinstance(data, dict) else data  # Ganache nests it


class Rpc:
    def __init__(self, url: str, certificate: str | None = None) -> None:
        try:
            self._http = Client(url, certificate)
        except ValueError as error:
            raise InputError(f"the chain's address or certificate cannot be used: {error}") from None

    def call(self, method: str, *params: Any) -> Any:
        return _result(self._post({"jsonrpc": "2.0", "id": 0, "method": method, "params": params}))

    def batch(self, method: str, params: Sequence[Sequence[Any]]) -> list[Any]:
        calls = [{"jsonrpc": "2.0", "id": at, "method": method, "params": each} for at, each in enumerate(params)]
        replies = self._post(calls) if calls else []
        if isinstance(replies, dict):
            raise RpcError(replies.get("error", {}))
        return [_result(reply) for reply in sorted(replies, key=lambda reply: reply["id"])]

    def _post(self, body: object) -> Any:
        where = f"the chain at {self._http.host}"  # the path may hold an API key
        try:
            with self._http.post(self._http.path or "/", _HEADERS, [json.dumps(body).encode()], _TIMEOUT) as reply:
                answer = reply.read(_ANSWER_LIMIT)
        except OSError as error:
            raise UnavailableError(f"{where} cannot be reached: {reason(error)}") from None
        with suppress(ValueError):
            if reply.head.status < 500:
                return from_json(answer)
        raise UnavailableError(f"{where} answered HTTP {reply.head.status}: {answer[:200].decode(errors='replace')}")


def _result(reply: dict[str, Any]) -> Any:
    if "error" in reply and reply["error"].get("code") == _RESOURCE_UNAVAILABLE:
        raise UnavailableError(f"the chain is unavailable: {reply['error'].get('message')}")
    if "error" in reply:
        raise RpcError(reply["error"])
    return reply["result"]
