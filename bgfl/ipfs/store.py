"""One task's files on IPFS: sealed on the way in, and bounded and verified on the way out."""

import threading
from collections.abc import Iterable, Sequence

from cachetools import LRUCache

from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.spool import Spool
from bgfl.ipfs.unixfs import cid_of
from bgfl.keys.keyring import KeyRing
from bgfl.local.buffers import Data
from bgfl.protocol import codecs
from bgfl.protocol.envelope import OVERHEAD, Codec, Payload, TaskKey, key_id_of, seal, unseal
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.ledger import LedgerRecord
from bgfl.protocol.limits import MAX_MODEL_BYTES, MAX_RECORD_BYTES, MAX_SPECIFICATION_BYTES, MIB
from bgfl.protocol.task import Specification
from bgfl.protocol.tensors import Tensors, load_tensors
from bgfl.protocol.traffic import Channel, Meter, unmetered

_SPECIFICATION_SECONDS = 20
_LARGE_FILE_SECONDS = 300
_MODEL_CACHE_BYTES = 128 * MIB


def fetch_specification(kubo: KuboClient, cid: str) -> Specification:
    envelope = kubo.cat(cid, MAX_SPECIFICATION_BYTES, _SPECIFICATION_SECONDS)
    return Specification.from_bytes(unseal(envelope, None).data)


class TaskStore:
    """Safe to share between threads. Treat the tensors that it returns as read-only."""

    def __init__(
        self,
        kubo: KuboClient,
        keys: KeyRing,
        specification: Specification,
        meter: Meter = unmetered,
        spool: Spool | None = None,
    ) -> None:
        self.keys = keys
        self.size_limit = codecs.size_limit(specification.manifest) + OVERHEAD
        self._kubo, self.specification, self._meter = kubo, specification, meter
        self.timeout = specification.settings.vote.fetch + self.size_limit / MIB
        self._lock = threading.Lock()
        self._models: LRUCache[str, Tensors] = LRUCache(min(4, 1 + _MODEL_CACHE_BYTES // self.size_limit))
        self._records: LRUCache[str, LedgerRecord] = LRUCache(16)
        self._pinned: LRUCache[str, bool] = LRUCache(64)
        self._prefetched: LRUCache[str, bool] = LRUCache(256)
        self.spool = spool or Spool()

    def seal(self, payload: Payload) -> Data:
        return seal(payload, self.keys.current)

    def unseal(self, envelope: Data) -> Payload:
        return unseal(envelope, self.keys.with_id(key_id_of(envelope)))

    def put(self, payload: Payload, channel: Channel | None = None) -> str:
        """`channel` counts it as sent, for a file that other sites are bound to fetch."""
        envelope = self.seal(payload)
        if channel:
            self._meter(channel, len(envelope))
        return self.put_sealed(envelope)

    def put_sealed(self, envelope: Data) -> str:
        return self._noted(self._kubo.add(envelope))

    def keep(self, payload: Payload, key: TaskKey) -> str:
        """`put`, for what other nodes work out too."""
        envelope = seal(payload, key)
        cid = cid_of(envelope)
        with self._lock:
            is_known = cid in self._pinned
        # Another node of this site may have stored it, and asking costs a fifth of storing it again.
        return self._noted(cid if is_known or self._kubo.has_pinned([cid]) else self._kubo.add(envelope))

    def _noted(self, pinned: str) -> str:
        with self._lock:
            self._pinned[pinned] = True
        return pinned

    def get(self, cid: str, digest: str | None = None, *, limit: int = 0) -> Payload:
        if held := self.spool.find(cid):
            payload = held.payload
        else:
            envelope = self._kubo.cat(cid, limit or self.size_limit, self.timeout)
            self._meter("replication", len(envelope))
            payload = self.unseal(envelope)
        if digest not in (None, payload.digest):
            raise ProtocolError(f"{cid} does not hold the contents with digest {digest}")
        return payload

    def keeps(self, cid: str) -> bool:
        """Whether this site has pinned it, and it is an update of this task's."""
        try:
            return self._kubo.has_pinned([cid]) and self.get(cid).codec != Codec.JSON
        except ProtocolError:
            return False

    def prefetch(self, cids: Iterable[str], to_keep: Sequence[str] = ()) -> list[str]:
        """Saves a wait for each of several files that are about to be read. Returns those that failed to come.

        Files `to_keep` are not fetched, but one question tells whether this site has pinned them as well.
        """
        with self._lock:
            known = self._pinned, self._records, self._prefetched
            wanted = [cid for cid in dict.fromkeys(cids) if not any(cid in each for each in known)]
        if len(asked := [*wanted, *to_keep]) < 2:
            return []
        are_pinned = self._kubo.has_pinned(asked)
        here = asked if are_pinned else self._kubo.prefetch(wanted) if len(wanted) > 1 else wanted
        with self._lock:
            for cid in to_keep:
                self._pinned.pop(cid, None)  # a Kubo may lose its store
            (self._pinned if are_pinned else self._prefetched).update(dict.fromkeys(here, True))
        return [cid for cid in wanted if cid not in here]

    def pin(self, cids: Iterable[str]) -> None:
        with self._lock:
            wanted = [cid for cid in cids if cid not in self._pinned]
        if wanted:
            self._kubo.pin(wanted, len(wanted) * self.timeout)
        with self._lock:
            self._pinned.update(dict.fromkeys(wanted, True))

    def put_model(self, weights: Tensors, epoch: int) -> tuple[str, str]:
        """Its CID and digest. All voters seal it with the key of one epoch, and so reach one CID."""
        payload = codecs.encode_exactly(weights)
        cid = self.keep(payload, self.keys.since(epoch))
        with self._lock:
            self._models[cid + payload.digest] = weights
        return cid, payload.digest

    def model_in_memory(self, cid: str, digest: str) -> Tensors | None:
        with self._lock:
            return self._models.get(cid + digest)

    def model(self, cid: str, digest: str) -> Tensors:
        if (weights := self.model_in_memory(cid, digest)) is None:
            weights = codecs.decode(self.specification.manifest, self.get(cid, digest))
            with self._lock:
                self._models[cid + digest] = weights
        return weights

    def put_record(self, record: LedgerRecord) -> str:
        cid = self.put(Payload.of(Codec.JSON, record.to_bytes()))
        with self._lock:
            self._records[cid] = record
        return cid

    def record(self, cid: str) -> LedgerRecord:
        with self._lock:
            record = self._records.get(cid)
        if record is None:
            record = LedgerRecord.from_bytes(self.get(cid, limit=MAX_RECORD_BYTES).data)
            with self._lock:
                self._records[cid] = record
        return record

    def frozen(self) -> Tensors:
        cid = self.specification.frozen
        return self.large_tensors(cid, MAX_MODEL_BYTES) if cid else {}

    def large_tensors(self, cid: str, limit: int) -> Tensors:
        """One of the files that a task starts from, whose size the manifest does not give."""
        envelope = self._kubo.cat(cid, limit + MIB, _LARGE_FILE_SECONDS)
        self._meter("replication", len(envelope))
        return load_tensors(self.unseal(envelope).data)
