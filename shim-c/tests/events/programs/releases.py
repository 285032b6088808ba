"""Makes the interpreter release pages in many ways."""

import _ctypes
import ctypes
import mmap
import os
import threading
import time


def churn() -> None:
    """Fills and empties the interpreter's own arenas, and grows a block of malloc's."""
    numbers = [float(number) for number in range(200_000)]
    buffer = bytearray()
    for _ in range(4):
        buffer.extend(bytes(len(buffer) + len(numbers) * 8))


thread = threading.Thread(target=churn)
thread.start()
thread.join()
# The thread gives its stack back a moment after it can be joined.
while len(os.listdir("/proc/self/task")) > 1:
    time.sleep(0.01)

with mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE) as pages:
    pages.madvise(mmap.MADV_DONTNEED)
    pages.resize(1 << 24)
    pages.resize(1 << 16)

_ctypes.dlclose(ctypes.CDLL("libanl.so.1")._handle)
ctypes.CDLL(None).malloc_trim(0)
