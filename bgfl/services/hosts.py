"""What a listening address means for those who connect to it."""

import ipaddress
import socket

from bgfl.protocol.errors import InputError


def resolve(host: str) -> ipaddress.IPv4Address:
    """The address that a server given `host` listens on."""
    try:
        return ipaddress.IPv4Address(socket.gethostbyname(host))
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host!r}: give an IPv4 address of this machine, or its name") from error


def own_address(host: str) -> str:
    return str(resolve(local_name(host)))


def local_name(host: str) -> str:
    """The name by which this machine reaches a server that listens on `host`."""
    return "127.0.0.1" if resolve(host).is_unspecified else host
