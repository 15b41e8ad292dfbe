import queue
import socket
import ssl
import struct
import threading
from contextlib import closing

import numpy as np
import pytest

from bgfl.protocol.errors import BgflError, InputError
from bgfl.split.certificates import EDGE, key_file
from bgfl.split.config import DeviceConfig, EdgeConfig
from bgfl.split.device import Device
from bgfl.split.edge import EdgeServer
from bgfl.split.messages import Borrow, Echo, Hello, Lend, Ready
from bgfl.split.wire import Listener, RefusedError, Station
from tests.split.support import Task, examples

HELLO = Hello(port=None, share_labels=False)


@pytest.fixture
def edge(tmp_path):
    with EdgeServer(EdgeConfig(listen="127.0.0.1:0", key=key_file(tmp_path, EDGE), names=("press",))) as server:
        yield server


def call(edge, key, name=EDGE):
    return Station(key).connect(f"127.0.0.1:{edge.port}", name, 60)


def test_a_device_of_another_site_and_this_edge_server_refuse_each_other(edge, tmp_path):
    stranger = key_file(tmp_path / "elsewhere", "press")
    with pytest.raises(RefusedError, match="edge has no fitting key from this site"):
        call(edge, stranger)
    station = Station(stranger)
    station._client.check_hostname, station._client.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection(("127.0.0.1", edge.port)) as raw, pytest.raises(ssl.SSLError, match="ALERT"):
        station._client.wrap_socket(raw).recv(1)
    assert not edge.lines()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_it_takes_tls_1_3_and_a_certificate(edge, tmp_path, version):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(key_file(tmp_path, "press"))
    context.maximum_version = version
    if version == ssl.TLSVersion.TLSv1_2:
        context.load_cert_chain(key_file(tmp_path, "press"))
    with socket.create_connection(("127.0.0.1", edge.port)) as raw, pytest.raises(ssl.SSLError, match="ALERT"):
        context.wrap_socket(raw, server_hostname=EDGE).recv(1)


def test_a_device_that_is_not_listed_is_turned_away_and_stops(edge, tmp_path):
    config = DeviceConfig(edge=f"127.0.0.1:{edge.port}", key=key_file(tmp_path, "lathe"), listen="127.0.0.1:0")
    with pytest.raises(RefusedError, match="'lathe' is not among devices"):
        Device(config).run()


def test_a_device_cannot_pass_for_the_edge_server(tmp_path):
    with (
        closing(Listener(Station(key_file(tmp_path, "lathe")), "127.0.0.1:0", print)) as impostor,
        pytest.raises(RefusedError, match="no fitting key"),
    ):
        call(impostor, key_file(tmp_path, "press"))


def test_only_the_edge_server_arranges_loans_and_a_ticket_must_be_real(site):
    task = Task(examples(), split=3)
    here = site(task, [task.source, None]).join()
    station, address = Station(here.devices[0].config.key), here.edge.lines()[1].address
    loan = Lend(task=here.crew._task, start=3, stop=5, patience=1, ticket="t", borrower="device-1")
    for request, reason in ((loan, "only the edge server"), (Borrow(ticket="t"), "nothing is lent to device-1")):
        with station.connect(address, "device-2", 60) as connection, pytest.raises(RefusedError, match=reason):
            connection.send(request)
            connection.receive(Ready)


@pytest.mark.parametrize(
    "frame",
    [
        struct.pack("!II", 1, 2**32 - 1),
        struct.pack("!II", 7, 0) + b"Nope {}",
        struct.pack("!II", 7, 0) + b"Echo {]",
        struct.pack("!II", 7, 3) + b"Echo {}abc",
    ],
)
def test_a_malformed_message_ends_only_its_own_connection(edge, tmp_path, frame):
    with call(edge, key_file(tmp_path, "press")) as connection, pytest.raises(BgflError, match="lost edge"):
        connection._tls.write(frame)
        connection._flush()
        connection.receive(Echo)
    with call(edge, key_file(tmp_path, "press")) as connection:
        connection.send(HELLO)
        connection.receive(Ready)


def test_the_network_sees_only_ciphertext_and_every_byte_is_counted(edge, tmp_path):
    values, counted, relayed = np.arange(50_000, dtype=np.float32), [], queue.SimpleQueue()

    def pump(source, sink):
        while data := source.recv(1 << 16):
            relayed.put(data)
            sink.sendall(data)

    def relay(server):
        with server.accept()[0] as near, socket.create_connection(("127.0.0.1", edge.port)) as far:
            back = threading.Thread(target=pump, args=(far, near))
            back.start()
            pump(near, far)
            far.shutdown(socket.SHUT_RDWR)
            back.join()

    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=relay, args=(server,))).start()
        station = Station(key_file(tmp_path, "press"))
        with station.connect(f"127.0.0.1:{server.getsockname()[1]}", EDGE, 60, counted.append) as connection:
            connection.send(Echo(), {"values": values})
            assert np.array_equal(connection.receive(Echo)[1]["values"], values)
            seen = b"".join(relayed.get() for _ in range(relayed.qsize()))
        thread.join()
    assert sum(counted) == len(seen) > 2 * values.nbytes
    assert values[1000:1004].tobytes() not in seen and b"values" not in seen


def test_keys_are_private_and_a_bad_one_is_named(tmp_path):
    assert key_file(tmp_path, "press").stat().st_mode & 0o077 == 0
    (tmp_path / "bad.pem").write_text("no key")
    for name, reason in (("bad.pem", "is not a key file"), ("absent.pem", "cannot read")):
        with pytest.raises(InputError, match=reason):
            Station(tmp_path / name)
