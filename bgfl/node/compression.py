"""A member's side of compression. Whatever it leaves out of an update, it adds to its next."""

import math
import statistics
from collections import deque

import numpy as np

from bgfl.node.folder import TaskFolder
from bgfl.protocol import codecs
from bgfl.protocol.compression import kept_share, largest, norm, parameters
from bgfl.protocol.envelope import Payload
from bgfl.protocol.layout import lay_out
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Manifest, Tensors, load_tensors

MOST_SKIPS = 3
"""In a row, so that no node's rows go unheard for long."""
_RECENT_STEPS = 4
_REMAINDER = "remainder"


class Compressor:
    def __init__(self, settings: TaskSettings, manifest: Manifest, folder: TaskFolder) -> None:
        self._settings, self._manifest, self._folder = settings, manifest, folder
        self._names, self._keep = parameters(manifest), kept_share(settings, manifest)
        saved = folder.read(_REMAINDER)
        self._remainder = load_tensors(saved) if saved else {}
        self._last_base: Tensors | None = None
        self._movements: deque[float] = deque(maxlen=_RECENT_STEPS)
        self._skips = 0

    def encode(self, base: Tensors, change: Tensors) -> Payload:
        """A skip is an update of a few bytes that changes nothing: its node is present, and nobody waits for it."""
        settings = self._settings
        if not (settings.packs or settings.skip):
            return codecs.encode_exactly(change)
        due = {name: np.asarray(change[name] + self._remainder.get(name, 0)) for name in self._names}
        size = norm(due)
        if not math.isfinite(size):
            return codecs.encode_exactly(change)  # it will be refused, and must not spoil the updates after it
        is_skipped = settings.skip > 0 and size < settings.skip * self._movement(base)
        self._skips = self._skips + 1 if is_skipped and self._skips < MOST_SKIPS else 0
        if self._skips:
            payload = codecs.encode_packed(self._manifest, change | {name: np.zeros_like(due[name]) for name in due})
        elif settings.packs:
            payload = codecs.encode_packed(self._manifest, change | largest(due, self._keep))
        else:
            payload = codecs.encode_exactly(change | due)
        sent = codecs.decode(self._manifest, payload)
        self._remainder = {name: np.subtract(due[name], sent[name], out=due[name]) for name in due}
        self._folder.write(_REMAINDER, lay_out(self._remainder))
        return payload

    def _movement(self, base: Tensors) -> float:
        """Eq. 12: how far the model has moved between this node's last few steps, on average."""
        if self._last_base is not None:
            self._movements.append(norm({name: base[name] - self._last_base[name] for name in self._names}))
        self._last_base = base
        return statistics.fmean(self._movements or [0])
