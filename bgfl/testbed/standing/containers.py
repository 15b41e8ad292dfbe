"""One part of the testbed, as a container runs it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NoReturn

import urllib3

from bgfl.protocol.errors import InputError
from bgfl.services.supervising import Supervisor
from bgfl.testbed.standing.founding import Founding, start_chain
from bgfl.testbed.standing.keys import Secrets
from bgfl.testbed.standing.plan import CHAIN, PUBLISHER, StandingPlan

log = logging.getLogger(__name__)

KIT = "kit"


def run_part(
    part: str, plan: StandingPlan, folder: Path, secrets: Secrets, user_ports: tuple[int, int], ipfs_host: str
) -> NoReturn:
    if part not in plan.parts:
        raise InputError(f"there is no part '{part}'; use {CHAIN}, {PUBLISHER}, or site-1 to site-{plan.sites}")
    with Supervisor() as supervisor:
        if part == CHAIN:
            founding = start_chain(supervisor, plan, folder, secrets)
        elif part == PUBLISHER:
            from bgfl.testbed.standing.publisher import start_publisher

            founding = _wait_for_founding(plan)
            start_publisher(supervisor, plan, folder, folder / KIT, secrets, founding.connection, user_ports, ipfs_host)
            log.info("task 1 is a demo, at /v1/tasks/1 of the API; %s has all that publishing takes", folder / KIT)
        else:
            from bgfl.testbed.standing.site import start_site

            founding = _wait_for_founding(plan)
            start_site(supervisor, plan, part, folder, secrets, founding, lambda _: Path("/dev/stderr"))
        with _reporting_health(plan, part, supervisor, founding):
            log.info("%s is ready", part)
            supervisor.keep_alive()


def _wait_for_founding(plan: StandingPlan) -> Founding:
    log.info("waiting for the chain at %s", plan.host(CHAIN))
    while True:
        with suppress(urllib3.exceptions.HTTPError):
            answer = urllib3.request("GET", plan.url(CHAIN, "health"), retries=False, timeout=5)
            if answer.status == HTTPStatus.OK:
                return Founding.from_bytes(answer.data)
        time.sleep(1)


@contextmanager
def _reporting_health(plan: StandingPlan, part: str, supervisor: Supervisor, founding: Founding) -> Iterator[None]:
    """A healthy part answers with the founding, which is how the others learn it from the chain's part."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            dead = supervisor.dead
            self.send_response_only(HTTPStatus.SERVICE_UNAVAILABLE if dead else HTTPStatus.OK)
            self.end_headers()
            self.wfile.write(f"not running: {', '.join(dead)}".encode() if dead else founding.to_bytes())

    with ThreadingHTTPServer((plan.listen, plan.port(part, "health")), Handler) as server:
        threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
