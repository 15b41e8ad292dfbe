"""How a URL is reached: with which credentials, through which proxy, and trusting which certificates."""

import ipaddress
import logging
import os
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import requests
import urllib3
from requests.adapters import HTTPAdapter

from bgfl.local.buffers import Data, gather, slices

CONNECT_SECONDS = 3
_IDLE_CONNECTIONS = 2
_PART_SIZE = 1 << 18

# Connections beyond the idle ones are meant to be closed after use.
logging.getLogger("urllib3.connectionpool").addFilter(lambda record: "pool is full" not in str(record.msg))


class Route:
    """Safe to share between threads. A malformed `url` is a ValueError, which does not quote it.

    `url` and `host` hold no password. The environment variable `token_variable` may hold a bearer token.
    `fingerprint` is the SHA-256 of the one certificate to accept, whoever signed it. It applies to `post`.
    """

    def __init__(
        self, url: str, certificate: str | None = None, token_variable: str = "", fingerprint: str | None = None
    ) -> None:
        try:
            parts = urllib3.util.parse_url(url)
        except ValueError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise ValueError("it is not an http or https URL")
        self.url, self.host = parts._replace(auth=None).url, str(parts.netloc).rpartition("@")[2]
        self._headers = urllib3.make_headers(basic_auth=_credentials(url), basic_auth_encoding="utf-8")
        if not self._headers and (token := os.environ.get(token_variable, "").strip()):
            if not (token.isascii() and token.isprintable()):
                raise ValueError(f"{token_variable} holds more than a token")
            self._headers = {"authorization": f"Bearer {token}"}
        self._tls = ssl.create_default_context(cadata=certificate) if parts.scheme == "https" else None
        self._fingerprint = fingerprint
        self._proxies = {} if is_loopback(parts.host) else requests.utils.get_environ_proxies(self.url)

    def session(self) -> requests.Session:
        """For web3, which speaks through requests."""
        session = requests.Session()
        session.trust_env, session.proxies = False, self._proxies
        session.headers.update(self._headers)
        session.mount("http://", HTTPAdapter(pool_maxsize=_IDLE_CONNECTIONS))
        if self._tls:
            session.mount("https://", _Trusting(self._tls))
        return session

    @contextmanager
    def post(
        self, path: str, headers: Mapping[str, str], body: Sequence[Data], timeout: float, redirects: int = 0
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """The reply, with its body unread. `timeout` is the longest silence. Whatever fails is an OSError."""
        try:
            reply = self._pool.urlopen(
                "POST",
                self.url.rstrip("/") + path,
                body=[part for data in body for part in slices(data, _PART_SIZE)] or None,
                headers={**self._headers, **headers, "content-length": str(sum(map(len, body)))},
                timeout=urllib3.Timeout(connect=max(timeout, CONNECT_SECONDS), read=timeout),
                retries=urllib3.Retry(None, connect=0, read=False, other=0, status=0, redirect=redirects),
                redirect=redirects > 0,
                preload_content=False,
            )
            try:
                yield reply
            finally:
                reply.close()  # its connection is back in the pool if the body was read to its end
        except urllib3.exceptions.HTTPError as error:
            cause = root_cause(error)
            raise cause if isinstance(cause, OSError) else ConnectionError(str(cause)) from None

    @cached_property
    def _pool(self) -> urllib3.PoolManager:
        options: dict[str, Any] = {"maxsize": _IDLE_CONNECTIONS, "ssl_context": self._tls}
        if self._fingerprint:
            options |= {"ssl_context": None, "cert_reqs": ssl.CERT_NONE, "assert_fingerprint": self._fingerprint}
        if proxy := requests.utils.select_proxy(self.url, self._proxies):
            proxy = requests.utils.prepend_scheme_if_needed(proxy, "http")
            headers = urllib3.make_headers(proxy_basic_auth=_credentials(proxy))
            return urllib3.ProxyManager(requests.utils.urldefragauth(proxy), proxy_headers=headers, **options)
        return urllib3.PoolManager(**options)


class _Trusting(HTTPAdapter):
    """Trusts what the context does, and not requests' own list of authorities as well."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__(pool_maxsize=_IDLE_CONNECTIONS)

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        return super().build_connection_pool_key_attributes(request, verify, cert)[0], {"ssl_context": self._context}

    def cert_verify(self, *arguments: Any, **options: Any) -> None:
        pass


def read(reply: urllib3.BaseHTTPResponse, limit: int) -> memoryview:
    """A body of at most `limit` bytes."""
    most = min(limit, limit if reply.length_remaining is None else reply.length_remaining)

    def parts() -> Iterator[bytes]:
        size = 0
        while part := reply.read(_PART_SIZE, decode_content=False):
            if (size := size + len(part)) > most:
                raise ConnectionError(f"it answered more than {most:,} bytes")
            yield part

    return gather(parts(), most) if most > _PART_SIZE else memoryview(b"".join(parts()))


def root_cause(error: BaseException) -> BaseException:
    """The libraries' own messages quote the URL's path, which may hold an API key."""
    cause = error.__cause__ or error.__context__
    is_wrapper = isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError)
    return root_cause(cause) if cause and is_wrapper else error


def reason(error: BaseException) -> str:
    cause = root_cause(error)
    return getattr(cause, "strerror", None) or str(cause)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _credentials(url: str) -> str | None:
    auth = urllib3.util.parse_url(url).auth
    return unquote(auth if ":" in auth else f"{auth}:") if auth else None
