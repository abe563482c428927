"""Starting quickly. Imports are most of a small run, and what is done about them suits only geoweed's own process."""

import atexit
import gc
import importlib
import sys

_UNWANTED = {"pyogrio": ("pandas", "geopandas", "pyarrow"), "numba.np.arraymath": ("scipy.linalg",)}
"""What these load wherever they find it. No command reads a data frame through pyogrio, and no kernel uses BLAS."""


def start_quickly() -> None:
    # Imports make many objects and little garbage. Searching them, then and at exit, is a tenth of a small run.
    gc.set_threshold(300_000)
    atexit.register(_skip_last_collection)
    for module, extras in _UNWANTED.items():
        hidden = [name for name in extras if name not in sys.modules]
        sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
        importlib.import_module(module)
        for name in hidden:
            del sys.modules[name]


def _skip_last_collection() -> None:
    # What torch loads reports every object that is left at exit as a leak.
    if "torch" not in sys.modules:
        gc.freeze()
