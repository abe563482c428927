"""A PNG or plain JPEG decodes only from its top, so a process unpacks a large one once, into a temporary file."""

import tempfile
import threading
import weakref
from pathlib import Path

import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from geoweed import storage
from geoweed.imagery.rasters import open_raster

DRIVERS, FROM_PX, MOST_FILES = ("PNG", "JPEG"), 1 << 20, 8
_MOST_BYTES = 4 << 30
_lock = threading.Lock()
_kept: dict[tuple[str, str], Unpacked] = {}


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
        self.size = self.path.stat().st_size


def unpacked(location: str, version: str) -> Unpacked:
    """The latest are kept for the next call, within limits. Two flights may be under way at once."""
    with _lock:
        _kept[location, version] = found = _kept.pop((location, version), None) or Unpacked(location)
        while len(_kept) > MOST_FILES or (len(_kept) > 2 and sum(one.size for one in _kept.values()) > _MOST_BYTES):
            del _kept[next(iter(_kept))]
        return found
