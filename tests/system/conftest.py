import pytest

from bgfl.testbed.forking import warm_up
from tests.harness import Trial
from tests.system.dishonest import DISHONEST


@pytest.fixture(scope="module")
def cheats(tmp_path_factory):
    """Three groups of two, the first of which seat 1 leads."""
    warm_up()
    trial = Trial(tmp_path_factory.mktemp("cheats"))
    settings = {"groups.count": 3, "step.quorum": 1, "step.silence": 60}
    try:
        trial.add_nodes([DISHONEST] * 6, settings, site=lambda index: {"compute": 12 if index == 0 else 10})
        yield trial
    finally:
        trial.close()
