"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numpy.typing import NDArray

type Array = NDArray[Any]


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that releases the GIL, and keep its machine code on disk.

    Sums are never reordered, so a result does not depend on where a pixel lies in its tile.
    A kernel must not be a generator: numba cannot compile a caller of one that it has loaded from disk.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "nnan", "nsz"})(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled.enable_caching()
    return compiled
