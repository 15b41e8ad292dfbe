"""Opening every layer of what a consortium has sent and stored, to search it."""

import base64
import io
import re
import struct
from contextlib import suppress

from bgfl.protocol.envelope import key_id_of, unseal
from bgfl.protocol.errors import ProtocolError

_ENVELOPE = b"BGFL\x02"
_BLOCK = re.compile(rb"(?s)\n.{1,3}\x08\x02\x12")
"""Kubo keeps a small file as one block, inside two protocol buffers."""
_HTTP = re.compile(rb"(?s)(?:POST /|HTTP/1\.1 ).*?\r\n\r\n")


def _field(message, wanted):
    """Of a protocol buffer whose fields are numbers and bytes."""
    stream = io.BytesIO(message)

    def number():
        digit = stream.read(1)[0]
        return digit if digit < 128 else digit - 128 + 128 * number()

    while stream.tell() < len(message):
        tag, value = number(), number()
        if tag % 8 == 2 and (content := stream.read(value)) and tag // 8 == wanted:
            return content
    return b""


class Opener:
    """It holds a task's keys, and every member's own. An envelope that it cannot open is an error."""

    def __init__(self, store, identities):
        self._store, self._identities = store, identities
        self.seen, self.plain, self.addressed = set(), [], []
        """Every layer; what was inside an envelope or a seal; and what was sealed to one member."""

    def open(self, data):
        if (data := bytes(data)) in self.seen:
            return None
        self.seen.add(data)
        if data.startswith(_ENVELOPE):
            return self.open_plain((self._store.unseal(data) if any(key_id_of(data)) else unseal(data, None)).data)
        if _HTTP.match(data):
            return self._open_messages(data)
        if _BLOCK.match(data):
            return self.open(_field(_field(data, 1), 2))
        assert _ENVELOPE not in data[1:], data[:200]
        for identity in self._identities:
            with suppress(ProtocolError):
                self.addressed.append(opened := identity.open(data))
                return self.open_plain(opened)
        return self._open_text(data)

    def open_plain(self, data):
        self.plain.append(bytes(data))
        self.open(data)

    def _open_messages(self, stream):
        start = 0
        while head := _HTTP.match(stream, start):
            length = re.search(rb"(?i)content-length: (\d+)", head[0])
            start = head.end() + (int(length[1]) if length else 0)
            if start > len(stream):  # the recording was read while this was being sent
                return
            body = stream[head.end() : start]
            if b"multipart/form-data" in head[0]:
                body = body.partition(b"\r\n\r\n")[2].rpartition(b"\r\n--")[0]
            self._open_text(head[0])
            self.open(body)
        assert start == len(stream)

    def _open_text(self, text):
        for run in re.findall(rb"[0-9A-Za-z+/]{16,}=*", text):
            if re.fullmatch(rb"(0x)?([0-9a-f]{2})+", run):
                self.open(bytes.fromhex(run.removeprefix(b"0x").decode()))
            elif len(run) % 4 == 0:
                with suppress(ValueError):
                    self.open(base64.b64decode(run))

    def shows_text(self, text):
        return any(text.encode() in each for each in self.seen)

    def shows_number(self, value):
        """In binary, by its digits, or through a mean or a deviation of the rows that it is among."""
        binary = any(struct.pack("<f", value) in each for each in self.plain)
        decimals = (float(found) for each in self.plain for found in re.findall(rb"\d+\.\d+(?:e\+?\d+)?", each))
        exact = any(form in each for each in self.seen for form in (struct.pack("<d", value), b"%d" % value))
        return binary or exact or any(value / 10_000 < each < 2 * value for each in decimals)
