import socket
import threading
from contextlib import contextmanager, suppress
from http import HTTPStatus

import pytest
import urllib3
from hypothesis import given
from hypothesis import strategies as st

from bgfl.net.client import Client
from bgfl.net.server import Answer, Server, refusal
from bgfl.net.stream import Stream, TooLargeError

LIMIT = 1 << 20


def echo(request):
    if request.path == "/refused":
        return refusal(HTTPStatus.FORBIDDEN, "not you")
    return Answer(HTTPStatus.OK, b"".join(request.body(LIMIT)), {"path": request.path})


@contextmanager
def serving(port=0):
    listener = socket.create_server(("127.0.0.1", port))
    port, server = listener.getsockname()[1], Server(listener, echo)
    thread = threading.Thread(target=server.serve_forever)
    thread.start()
    try:
        yield port
    finally:
        server.stop()
        thread.join()


def ask(client, body, path="/"):
    with client.post(path, {}, [body], 30) as reply:
        return reply.head.status, bytes(reply.read_large(LIMIT))


class Trickle:
    """A socket that hands over its bytes a few at a time."""

    def __init__(self, data, step):
        self.data, self.step, self.taken = data, step, 0

    def recv(self, most):
        part = self.data[self.taken : self.taken + min(most, self.step)]
        self.taken += len(part)
        return part


def framed(parts, is_chunked):
    if not is_chunked:
        return b"Content-Length: %d\r\n\r\n%s" % (sum(map(len, parts)), b"".join(parts))
    return b"Transfer-Encoding: chunked\r\n\r\n" + b"".join(b"%x\r\n%s\r\n" % (len(p), p) for p in (*parts, b""))


bodies = st.tuples(st.lists(st.binary(min_size=1, max_size=40), max_size=4), st.booleans())
STARTS = {True: b"POST /a HTTP/1.1\r\nName: a value\r\n", False: b"HTTP/1.1 200 OK\r\nName: a value\r\n"}


@given(st.lists(bodies, min_size=1, max_size=3), st.integers(1, 500), st.booleans())
def test_messages_read_the_same_however_they_are_framed_and_cut_up(messages, step, is_server):
    wire = b"".join(STARTS[is_server] + framed(*message) for message in messages)
    stream = Stream(Trickle(wire, step), is_server=is_server)
    for parts, _ in messages:
        head = stream.next_head()
        assert (head.headers["name"], b"".join(stream.body(head, 160))) == ("a value", b"".join(parts))


@given(bodies, st.data(), st.booleans())
def test_a_message_cut_short_is_an_error_and_a_damaged_one_nothing_worse(message, data, is_server):
    def read(wire):
        stream = Stream(Trickle(wire, 7), is_server=is_server)
        return b"".join(stream.body(stream.next_head(), 160))

    wire = STARTS[is_server] + framed(*message)
    at = data.draw(st.integers(0, len(wire) - 1))
    with pytest.raises(ConnectionError):
        read(wire[:at])
    with suppress(OSError):
        assert len(read(wire[:at] + data.draw(st.binary(min_size=1, max_size=9)) + wire[at:])) <= 160


@pytest.mark.parametrize(
    "start",
    [
        b"Endless: ",
        b"Content-Length: 999999999999\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nfffffff\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n0\r\nEndless: ",
    ],
)
def test_what_is_too_large_is_refused_without_reading_it_all(start):
    line = Trickle(STARTS[True] + start + b"a" * LIMIT, 1000)
    stream = Stream(line, is_server=True)
    with pytest.raises(TooLargeError):
        list(stream.body(stream.next_head(), 1000))
    assert line.taken < 30_000


def test_bodies_cross_whole_and_another_client_agrees():
    body = bytes(range(256)) * (LIMIT // 256)
    with serving() as port:
        client = Client(f"http://127.0.0.1:{port}")
        assert [ask(client, part) for part in (b"", body, b"x")] == [(200, b""), (200, body), (200, b"x")]
        assert urllib3.request("POST", f"http://127.0.0.1:{port}", body=iter([b"in ", b"chunks"])).data == b"in chunks"


def test_a_refusal_is_heard_although_the_body_was_not_taken():
    with serving() as port:
        client = Client(f"http://127.0.0.1:{port}")
        assert ask(client, bytes(30 * LIMIT), "/refused") == (403, b"not you\n")
        assert ask(client, bytes(30 * LIMIT))[0] == 413
        assert ask(client, b"next") == (200, b"next")


def test_a_client_outlasts_a_restart_of_its_server():
    with serving() as port:
        client = Client(f"http://127.0.0.1:{port}")
        assert ask(client, b"one") == (200, b"one")
    with serving(port):
        assert ask(client, b"two") == (200, b"two")
    with pytest.raises(ConnectionRefusedError):
        ask(client, b"three")


def test_an_address_cannot_add_to_the_request():
    with serving() as port:
        client = Client(f"http://127.0.0.1:{port}/a b\r\nInjected: 1?key=%2F")
        with client.post(client.path, {}, [], 30) as reply:
            assert reply.head.headers["path"] == "/a%20bInjected:%201?key=%2F"


@pytest.mark.parametrize("url", ["", "file:///etc/hosts", "127.0.0.1:80", "http://", "http://127.0.0.1:99999"])
def test_only_http_addresses_are_taken(url):
    with pytest.raises(ValueError, match=r"not an http|Port out of range"):
        Client(url)
