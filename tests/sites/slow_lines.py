"""Network cables that delay and lose frames, since not every kernel has netem.

`slow_lines.py DELAY LOSS NAME...` makes the devices NAME and NAME-far, and ends when its input does.
"""

import fcntl
import os
import random
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x2, 0x1000


def tap(name):
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TAP | IFF_NO_PI))
    return device


def carry(delay, loss, names):
    other_end, under_way, chance = {}, deque(), random.Random(0)
    for near, far in ((tap(name), tap(f"{name}-far")) for name in names):
        other_end |= {near: far, far: near}
    print("made", flush=True)
    while True:
        pause = max(0, under_way[0][0] - time.monotonic()) if under_way else None
        for device in select.select([sys.stdin, *other_end], [], [], pause)[0]:
            if device is sys.stdin:
                return
            frame = os.read(device, 1 << 16)
            if chance.random() >= loss:
                under_way.append((time.monotonic() + delay, other_end[device], frame))
        while under_way and under_way[0][0] <= time.monotonic():
            with suppress(OSError):  # that end is not up yet
                os.write(*under_way.popleft()[1:])


if __name__ == "__main__":
    carry(float(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
