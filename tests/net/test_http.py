"""What BGFL adds to its HTTP libraries: limits, credentials, proxies and the making of room."""

import asyncio
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from types import SimpleNamespace

import pytest
import urllib3

from bgfl.chain.rpc import Rpc
from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.identity import Identity
from bgfl.net import server
from bgfl.net.routes import Route, read
from bgfl.net.server import Answer, Server, body_of, in_thread, refusal
from bgfl.node.links import HttpLink
from bgfl.protocol.errors import UnavailableError
from bgfl.protocol.messages import Scope
from bgfl.protocol.traffic import unmetered
from tests.chain.habits import serving

LIMIT = 1 << 20
RESULT = b'{"jsonrpc":"2.0","id":0,"result":"0x1"}'


async def echo(request):
    if request.path == "/refused":
        return refusal(HTTPStatus.FORBIDDEN, "not you")
    return Answer(HTTPStatus.OK, b"".join([part async for part in body_of(request, LIMIT)]))


@contextmanager
def echoing(port=0, handle=echo):
    listener = socket.create_server(("127.0.0.1", port))
    port, echoer = listener.getsockname()[1], Server(listener, handle)
    thread = threading.Thread(target=echoer.serve_forever)
    thread.start()
    try:
        yield port
    finally:
        echoer.stop()
        thread.join()


@contextmanager
def recording(*answer):
    heard = []
    with serving(lambda headers, _: heard.append(headers) or answer) as port:
        yield f"127.0.0.1:{port}", heard


def ask(route, body, path="/", limit=LIMIT):
    with route.post(path, {}, [body], 30) as reply:
        return reply.status, bytes(read(reply, limit))


def link_to(endpoint):
    settings, scope = (
        SimpleNamespace(step=SimpleNamespace(silence=30)),
        Scope(chain=1, contract="0x" + "0" * 40, task=1),
    )
    context = SimpleNamespace(settings=settings, scope=scope, message_limit=LIMIT)
    one, chain = SimpleNamespace(number=1), SimpleNamespace(identity=Identity())
    return HttpLink(SimpleNamespace(context=context, seat=one, task=one, chain=chain), endpoint, unmetered)


def test_bodies_cross_whole_and_neither_end_takes_more_than_its_limit():
    body = bytes(range(256)) * (LIMIT // 256)
    with echoing() as port:
        route = Route(f"http://127.0.0.1:{port}")
        assert [ask(route, part) for part in (b"", body, b"x")] == [(200, b""), (200, body), (200, b"x")]
        assert urllib3.request("POST", route.url, body=iter([b"in ", b"chunks"])).data == b"in chunks"
        assert urllib3.request("POST", route.url, body=iter([body, b"more"])).status == 413
        with pytest.raises(OSError, match="more than 1,000 bytes"):
            ask(route, body, limit=1000)
        assert ask(route, bytes(30 * LIMIT), "/refused") == (403, b"not you\n")
        assert ask(route, bytes(30 * LIMIT))[0] == 413
        assert ask(route, b"next") == (200, b"next")


def test_a_client_outlasts_a_restart_of_its_server():
    with echoing() as port:
        route = Route(f"http://127.0.0.1:{port}")
        assert ask(route, b"one") == (200, b"one")
    with echoing(port):
        assert ask(route, b"two") == (200, b"two")
    with pytest.raises(ConnectionRefusedError):
        ask(route, b"three")


def test_silent_connections_make_room_for_a_new_one(monkeypatch):
    monkeypatch.setattr(server, "CONNECTION_LIMIT", 3)
    with echoing() as port, ExitStack() as stack:
        oldest = stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
        routes = [Route(f"http://127.0.0.1:{port}") for _ in range(3)]
        assert [ask(route, b"x") for route in routes] == [(200, b"x")] * 3
        assert oldest.recv(1) == b""


@pytest.mark.parametrize("url", ["", "file:///etc/hosts", "127.0.0.1:80", "http://", "http://a:secret@b:99999"])
def test_only_http_addresses_are_taken(url):
    with pytest.raises(ValueError, match=r"^it is not an http or https URL$"):
        Route(url)


def test_a_proxy_is_used_for_other_machines_and_not_for_this_one(monkeypatch):
    with recording(200, RESULT) as (proxy, through), recording(200, RESULT) as (local, direct):
        monkeypatch.setenv("http_proxy", f"http://me:mine@{proxy}")
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        for host in "chain.invalid", local:
            assert Rpc(f"http://{host}/key").number("eth_chainId") == 1
            assert ask(Route(f"http://{host}"), b"", "/key") == (200, RESULT)
    assert [(each["target"], each["proxy-authorization"]) for each in through] == [
        ("http://chain.invalid/key", "Basic bWU6bWluZQ==")
    ] * 2
    assert [each["target"] for each in direct] == ["/key"] * 2


def test_the_chains_redirect_is_followed_without_the_password():
    with recording(200, RESULT) as (moved, there), recording(308, b"", ("location", f"http://{moved}/")) as (old, here):
        assert Rpc(f"http://me:mine@{old}").number("eth_chainId") == 1
    assert [each["authorization"] for each in here + there] == ["Basic bWU6bWluZQ==", None]


def test_kubo_gets_its_password_and_path_and_no_message_shows_the_password():
    with recording(401, b"") as (host, heard), pytest.raises(UnavailableError, match="HTTP 401") as refused:
        KuboClient(f"http://me:mine@{host}/kubo/").add(b"content")
    assert "mine" not in str(refused.value)
    assert heard[0]["authorization"] == "Basic bWU6bWluZQ==" and heard[0]["target"].startswith("/kubo/api/v0/")


@pytest.mark.parametrize("endpoint", ["{}/api/v0/repo/gc?", "{}/api/v0/repo/gc#", "{}/api/v0", "{}?", "a:b@{}", "{}\n"])
def test_a_leaders_endpoint_chooses_nothing_but_a_host_and_a_port(endpoint):
    with recording(204, b"") as (host, heard):
        with pytest.raises(UnavailableError, match="only a scheme, a host and a port"):
            link_to("http://" + endpoint.format(host)).ping()
        link_to(f"http://{host}/").ping()
    assert [each["target"] for each in heard] == ["/tasks/1/ping"]


def test_a_leader_cannot_redirect_its_members():
    with (
        recording(204, b"") as (other, heard),
        recording(307, b"", ("location", f"http://{other}/api/v0/repo/gc")) as (leader, _),
        pytest.raises(UnavailableError, match="answered 307"),
    ):
        link_to(f"http://{leader}").ping()
    assert not heard


def test_the_members_of_a_large_group_can_all_wait_at_once():
    everyone = threading.Barrier(250)

    async def wait_for_the_others(request):
        await asyncio.to_thread(everyone.wait, 30)
        return Answer(HTTPStatus.NO_CONTENT)

    with echoing(handle=wait_for_the_others) as port, ThreadPoolExecutor(everyone.parties) as members:
        route = Route(f"http://127.0.0.1:{port}")
        assert set(members.map(lambda _: ask(route, b""), range(everyone.parties))) == {(204, b"")}


def test_a_large_body_is_not_copied_for_each_member_in_either_direction():
    model = bytes(32 * LIMIT)

    async def swap(request):
        parts = in_thread(body_of(request, len(model)), asyncio.get_running_loop())
        assert await asyncio.to_thread(sum, map(len, parts)) == len(model)
        return Answer(HTTPStatus.OK, model)

    def member(port):
        with Route(f"http://127.0.0.1:{port}").post("/", {}, [model], 30) as reply:
            return sum(map(len, reply.stream()))

    with echoing(handle=swap) as port, ThreadPoolExecutor(4) as members:
        tracemalloc.start()
        try:
            assert set(members.map(member, [port] * 4)) == {len(model)}
            assert tracemalloc.get_traced_memory()[1] < len(model) / 2
        finally:
            tracemalloc.stop()
