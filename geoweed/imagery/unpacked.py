"""A PNG or plain JPEG decodes only from its top, so a process unpacks a large one once, into a temporary file."""

import tempfile
import threading
import weakref
from functools import lru_cache
from pathlib import Path

import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from geoweed import storage
from geoweed.imagery.rasters import open_raster

DRIVERS, FROM_PX, MOST_FILES = ("PNG", "JPEG"), 1 << 20, 8
_lock = threading.Lock()


class Unpacked:
    """Its file lasts as long as it does."""

    def __init__(self, location: str) -> None:
        folder = tempfile.mkdtemp(prefix="geoweed-")
        weakref.finalize(self, storage.remove, folder)
        self.path = Path(folder, "unpacked.tif")
        with open_raster(location) as dataset:
            try:
                rasterio.shutil.copy(dataset, self.path, driver="GTiff", bigtiff="if_safer")
            except CPLE_BaseError as error:
                raise RasterioError(f"{error}; or {tempfile.gettempdir()} has no room to unpack it") from None


def unpacked(location: str, version: str) -> Unpacked:
    with _lock:
        return _unpacked(location, version)


@lru_cache(MOST_FILES)
def _unpacked(location: str, version: str) -> Unpacked:
    return Unpacked(location)
