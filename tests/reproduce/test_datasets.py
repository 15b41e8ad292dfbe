import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from bgfl.protocol.errors import DataError, UnavailableError
from bgfl.reproduce import datasets
from tests.harness import public_data


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """The URL of a server that holds one archive."""
    monkeypatch.delenv("BGFL_DATA_DIR", raising=False)
    monkeypatch.setenv("BGFL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("rows.txt", "1,2\n")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def offer(monkeypatch, url, content=b"1,2\n"):
    published = datasets.Published(url, {"rows.txt": hashlib.sha256(content).hexdigest()})
    monkeypatch.setitem(datasets.DATASETS, "set", published)


def test_a_dataset_is_downloaded_once_and_checked(publisher, monkeypatch):
    offer(monkeypatch, f"{publisher}/set.zip")
    assert (datasets.dataset_folder("set") / "rows.txt").read_text() == "1,2\n"
    offer(monkeypatch, f"{publisher}/gone.zip", b"other rows")
    with pytest.raises(DataError, match="differs from the file published"):
        datasets.dataset_folder("set")


def test_a_failed_download_says_where_to_put_the_files(publisher, monkeypatch):
    offer(monkeypatch, f"{publisher}/gone.zip")
    with pytest.raises(UnavailableError, match=r"put rows\.txt in a folder named set, and set BGFL_DATA_DIR"):
        datasets.dataset_folder("set")


def test_mnist_as_published():
    public_data("mnist")
    train_x, train_y, test_x, test_y = datasets.mnist()
    assert (train_x.shape, test_x.shape, len(test_y)) == ((60_000, 784), (10_000, 784), 10_000)
    assert np.unique(train_y).tolist() == list(range(10))
