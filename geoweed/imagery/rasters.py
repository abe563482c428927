"""Opening a raster at a path or URL, for one task at a time."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import affine
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from geoweed import storage
from geoweed.errors import GeoweedError, StorageError
from geoweed.imagery.grid import Grid
from geoweed.imagery.remote import Remote

GDAL_SETTINGS = {"GDAL_CACHEMAX": 12 << 20, "GDAL_NUM_THREADS": "1"}
CLASS_NAMES_TAG = "CLASS_NAMES"
_MOST_KEPT = 12

# A missing georeference gets its own error, where it matters. `catch_warnings` is not safe under threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class _Thread(threading.local):
    kept: dict[str, tuple[Any, Remote | None]] | None = None


_thread = _Thread()


@contextmanager
def kept_open() -> Iterator[None]:
    """Within this, the thread's last few rasters stay open. Opening one in a store takes several round trips."""
    if _thread.kept is not None:
        yield
        return
    _thread.kept = {}
    try:
        yield
    finally:
        kept, _thread.kept = _thread.kept, None
        for dataset, _ in kept.values():
            dataset.close()


@contextmanager
def open_raster(location: storage.Location) -> Iterator[Any]:
    """A rasterio dataset. Never share it: threads that do get wrong pixels with no error."""
    address, kept = os.fspath(location), _thread.kept
    dataset, remote = (kept or {}).pop(address, None) or (None, Remote(address) if storage.is_url(address) else None)
    try:
        with rasterio.Env(**GDAL_SETTINGS), _explained(address, remote):
            dataset = dataset or rasterio.open(remote.path if remote else address, opener=remote)
            yield dataset
        if kept is not None and address not in kept:
            kept[address] = dataset, remote
            dataset = kept.pop(next(iter(kept)))[0] if len(kept) > _MOST_KEPT else None
    finally:
        if dataset:
            dataset.close()


def grid_of(dataset: Any, location: storage.Location) -> Grid:
    """GDAL finds no line in a text file that rasterio serves it, so a world file in a store is read here."""
    grid, (stem, _, suffix) = Grid.of(dataset), os.fspath(location).rpartition(".")
    if grid.transform.is_identity and storage.is_url(location) and suffix.isalnum():
        for ending in (f"{suffix[0]}{suffix[-1]}w", f"{suffix}w", "wld"):
            for name in filter(storage.exists, (f"{stem}.{ending.lower()}", f"{stem}.{ending.upper()}")):
                with suppress(ValueError):
                    return replace(grid, transform=affine.loadsw(storage.read_text(name)))
    return grid


@contextmanager
def _explained(address: str, remote: Remote | None) -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        storage.version_of(address)
        if remote is None or remote.failure is None:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise GeoweedError(
                storage.redact(f"cannot read {address}: it is truncated, damaged or not a raster ({cause})")
            ) from None
    # GDAL carries on without a mask or sidecar that it could not fetch, so look even after a success.
    if remote and remote.failure:
        raise StorageError(storage.redact(f"cannot read {address}: {remote.failure}"))
