"""A long-lived process gets over a full disk, and its log stays small."""

import os
import subprocess
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.identity import Identity
from bgfl.protocol.errors import UnavailableError
from bgfl.services import logs, site_kubo
from bgfl.services.supervising import Supervisor
from tests.testbed.support import isolated


@isolated
def test_a_kubo_that_a_full_disk_has_broken_is_restarted_once_there_is_room(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", tmp_path], check=True)
    site_kubo.swarm_key, site_kubo._WRITE_CHECK_SECONDS = lambda *_: bytes(32), 0.1  # this process is the test's own
    kubo = site_kubo.SiteKubo(tmp_path / "ipfs", Identity(), lambda: SimpleNamespace(swarm={}, relay=None))
    with Supervisor() as supervisor:
        supervisor.start("IPFS", kubo)
        client, first = KuboClient(kubo.url), kubo.pid
        cid = client.add(b"kept")
        with pytest.raises(OSError, match="No space"):
            (tmp_path / "ballast").write_bytes(bytes(24 << 20))
        with pytest.raises(UnavailableError):
            for _ in range(1000):  # until the datastore's last page is full
                client.unpin(cid)
                client.pin(cid, 60)
        time.sleep(0.5)
        assert kubo.running and client.cat(cid, 4, 60) == b"kept", "a restart would not help yet"
        (tmp_path / "ballast").unlink()
        give_up, added = time.monotonic() + 60, None
        while not added:
            assert time.monotonic() < give_up
            supervisor.revive()
            time.sleep(0.1)
            with suppress(UnavailableError):
                added = client.add(os.urandom(8))
        assert kubo.pid != first and client.cat(cid, 4, 60) == b"kept"


def test_a_log_that_its_writer_holds_open_keeps_its_last_three_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "LARGEST_LOG", 10)
    log, supervisor = tmp_path / "node.log", Supervisor()
    supervisor.watch("node", SimpleNamespace(running=True, log=log))
    with log.open("ab", buffering=0) as writer:
        for text in (b"a" * 11, b"b" * 11, b"c" * 11, b"d"):
            writer.write(text)
            supervisor.rotate_logs()
    kept = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert kept == {"node.log": b"d", "node.log.1": b"c" * 11, "node.log.2": b"b" * 11}
