"""A node's first steps, on made-up rows. Libraries set themselves up on first use, and forks then share the result."""

import numpy as np

from bgfl.data.sources import source_from_arrays
from bgfl.keys.identity import Identity, seal_key
from bgfl.protocol.codecs import encode_exactly
from bgfl.protocol.envelope import TaskKey, seal, unseal
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.signatures import signer_of
from bgfl.publisher.drafting import draft_task

_ROWS = 32


def rehearse() -> None:
    """It runs only built-in networks that never touch CUDA, which does not survive a fork."""
    identity, source = Identity(), source_from_arrays(np.eye(_ROWS, 4), np.arange(_ROWS) % 2)
    key = identity.open_key(seal_key(TaskKey.generate(), identity.encryption_key))
    signer_of("rehearsal", b"", identity.sign("rehearsal", b""))
    for kind in ("mlp", "cnn1d"):
        settings = TaskSettings().changed({"model.kind": kind, "training.epochs": 1, "data.kind": "classification"})
        draft = draft_task(settings, source)
        weights = draft.start.learner.train(draft.start.weights, draft.validation, seed=0)
        draft.start.learner.metrics(weights, draft.validation)
        unseal(seal(encode_exactly(weights), key), key)
