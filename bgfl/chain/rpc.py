"""Standard Ethereum JSON-RPC over kept-alive connections."""

import json
import ssl
from collections.abc import Sequence
from typing import Any

import urllib3

from bgfl.protocol.errors import BgflError, UnavailableError

_TIMEOUT = urllib3.Timeout(connect=3, read=30)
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
        self._url = urllib3.util.parse_url(url)
        trust: dict[str, Any] = {"ssl_context": ssl.create_default_context(cadata=certificate)} if certificate else {}
        self._pool = urllib3.connection_from_url(url, maxsize=4, timeout=_TIMEOUT, retries=False, **trust)

    def call(self, method: str, *params: Any) -> Any:
        return _result(self._post({"jsonrpc": "2.0", "id": 0, "method": method, "params": params}))

    def batch(self, method: str, params: Sequence[Sequence[Any]]) -> list[Any]:
        calls = [{"jsonrpc": "2.0", "id": at, "method": method, "params": each} for at, each in enumerate(params)]
        replies = self._post(calls) if calls else []
        if isinstance(replies, dict):
            raise RpcError(replies.get("error", {}))
        return [_result(reply) for reply in sorted(replies, key=lambda reply: reply["id"])]

    def _post(self, body: object) -> Any:
        where = f"the chain at {self._url.netloc}"  # the path may hold an API key
        try:
            reply = self._pool.urlopen("POST", self._url.request_uri, json.dumps(body).encode(), _HEADERS)
        except urllib3.exceptions.HTTPError as error:
            cause = error.__context__ or error
            raise UnavailableError(f"{where} cannot be reached: {getattr(cause, 'strerror', None) or cause}") from None
        try:
            if reply.status < 500:
                return json.loads(reply.data)
        except ValueError:
            pass
        raise UnavailableError(f"{where} answered HTTP {reply.status}: {reply.data[:200].decode(errors='replace')}")


def _result(reply: dict[str, Any]) -> Any:
    if "error" in reply and reply["error"].get("code") == _RESOURCE_UNAVAILABLE:
        raise UnavailableError(f"the chain is unavailable: {reply['error'].get('message')}")
    if "error" in reply:
        raise RpcError(reply["error"])
    return reply["result"]
