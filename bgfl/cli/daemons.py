"""What the commands that run until they are stopped have in common."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bgfl.cli.output import plain


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


@contextmanager
def until_stopped() -> Iterator[None]:
    """Logs to standard error, and takes Ctrl-C or SIGTERM as the normal way to end."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    with suppress(KeyboardInterrupt):
        yield
