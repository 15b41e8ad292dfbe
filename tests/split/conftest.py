from contextlib import ExitStack

import pytest

from tests.split.support import Site


@pytest.fixture
def site(tmp_path):
    """Starts an edge server in this process, and a process for each of its devices."""
    with ExitStack() as stack:
        made = []

        def start(task, parts, **options):
            made.append(stack.enter_context(Site(tmp_path / f"site-{len(made)}", task, parts, **options)))
            return made[-1]

        yield start
