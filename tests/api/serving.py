"""The API's real server, in a thread."""

import threading

import urllib3

from bgfl.api.server import ApiServer
from tests.patience import PATIENCE

TOKEN = "a-token-for-the-tests"
AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}


class Served:
    def __init__(self, client, port=0, names=()):
        self._server = ApiServer(client, TOKEN, "127.0.0.1", port, names)
        self._thread = threading.Thread(target=self._server.serve_forever)
        self.url = self._server.url
        self._pool = urllib3.connection_from_url(self.url, maxsize=20, retries=False, timeout=PATIENCE)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.stop()
        self._thread.join()

    def request(self, method, path, **options):
        return self._pool.request(method, path, **options)

    def get(self, path):
        response = self.request("GET", f"/v1{path}")
        assert response.status == 200, response.data
        return response.json()

    def publish(self, task, validation, name="validation.csv", headers=AUTHORISED):
        fields = {"task": ("task.toml", task), "validation": (name, validation)}
        return self.request("POST", "/v1/tasks", fields=fields, headers=headers)
