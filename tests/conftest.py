import os
import signal

import pytest
from hypothesis import settings

from bgfl.cli.main import BRIEF_SPINNING

os.environ.update(BRIEF_SPINNING)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """What a user has checked or approved is remembered there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def new_trial(tmp_path):
    """Makes consortia that are stopped when the test ends."""
    from bgfl.testbed.forking import warm_up

    warm_up()
    from tests.harness import Trial

    trials = []

    def make(**options):
        trials.append(Trial(tmp_path / f"trial-{len(trials)}", **options))
        return trials[-1]

    yield make
    for trial in trials:
        trial.close()


@pytest.fixture
def trial(new_trial):
    return new_trial()
