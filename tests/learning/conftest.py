import os
from pathlib import Path

import numpy as np
import pytest

from bgfl.data.preprocessing import encode, fit_schema
from bgfl.data.sources import choose_data_settings, read_source, source_from_arrays
from bgfl.learning.export import Contributor, Provenance
from bgfl.protocol.learning_settings import DataSettings, ModelSettings, TrainingSettings
from bgfl.protocol.schema import Blueprint


@pytest.fixture(autouse=True)
def own_approvals(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def public_data():
    if not os.environ.get("BGFL_DATA_DIR"):
        pytest.skip("BGFL_DATA_DIR is not set")
    return Path(os.environ["BGFL_DATA_DIR"])


@pytest.fixture
def table(tmp_path):
    """Saves text as a file, and reads it."""

    def read(text, name="site.csv", **data):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_source(tmp_path / name, DataSettings(**data))

    return read


@pytest.fixture
def prepare():
    """A source's blueprint and rows, with the source as its own validation set."""

    def make(source, model=None, training=None, **data):
        schema = fit_schema(source, choose_data_settings(source, DataSettings(**data))[0])
        model, training = ModelSettings(**model or {}), TrainingSettings(**training or {})
        return Blueprint(data_schema=schema, model=model, training=training), encode(source, schema)

    return make


@pytest.fixture
def arrays():
    """Random examples whose target depends on their last value."""

    def make(shape=(5,), target="classes", rows=70):
        x = np.random.default_rng(0).normal(size=(rows, *shape))
        last = x.reshape(rows, -1)[:, -1]
        y = {
            "classes": np.digitize(last, [-0.4, 0.4]),
            "rare": last > np.quantile(last, 0.9),
            "quantity": 100 + 30 * last,
        }[target]
        return source_from_arrays(x, y)

    return make


@pytest.fixture
def provenance():
    return Provenance(
        task=3,
        name="pumps",
        version=12,
        cid="bafkreiexample",
        digest="0xd16e57",
        transaction="0x7a7a",
        chain_id=31337,
        contract="0xc0de",
        validation={"accuracy": 0.9375},
        contributors=[Contributor(address="0xabc", rows=1200, credit=0.75)],
    )
