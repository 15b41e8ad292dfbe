"""On PYTHONPATH, it copies all that a process writes to a socket, before TLS, into the folder SENT_FOLDER."""

import itertools
import os
import socket
import ssl
import weakref
from pathlib import Path

_files, _numbers = weakref.WeakKeyDictionary(), itertools.count()


def _keep(sender, data):
    path = _files.setdefault(sender, f"{os.environ['SENT_FOLDER']}/{os.getpid()}-{next(_numbers)}")
    with Path(path).open("ab") as file:
        file.write(data)


def _recorded(send, joined=bytes):
    def recording(self, data, *rest):
        data = joined(data)
        count = send(self, data, *rest)
        _keep(self, data[:count])
        return count

    return recording


socket.socket.sendall = _recorded(socket.socket.sendall)
socket.socket.send = _recorded(socket.socket.send)
socket.socket.sendmsg = _recorded(lambda self, data: super(socket.socket, self).send(data), b"".join)
ssl.SSLSocket.send = _recorded(ssl.SSLSocket.send)  # its sendall calls this
