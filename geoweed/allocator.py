"""Keeping freed memory for the next tile.

glibc hands large arrays back to the system at once, and every tile then pays for fresh pages. In a virtual machine
that can be a sixth of the time. Only geoweed's own process is changed; `deploy/` sets the same for Dask's workers.
"""

import ctypes
import platform

# mallopt's number for each setting, by the name of its environment variable.
SETTINGS = {"MALLOC_ARENA_MAX": (-8, 1), "MALLOC_MMAP_MAX_": (-4, 0), "MALLOC_TRIM_THRESHOLD_": (-1, 1 << 30)}


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in SETTINGS.values():
            ctypes.CDLL(None).mallopt(parameter, value)
