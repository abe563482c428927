"""Keeping freed memory for the next tile.

glibc hands large arrays back to the system at once, and every tile then pays for fresh pages. In a virtual machine
that can be a tenth of the time. Only geoweed's own process is changed; `deploy/` sets the same for Dask's workers.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 1 << 30)):
            ctypes.CDLL(None).mallopt(parameter, value)
