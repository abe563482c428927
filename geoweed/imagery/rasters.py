"""Opening a raster at a path or URL, for one task at a time."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rasterio
from rasterio.abc import FileContainer
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from geoweed import storage
from geoweed.errors import GeoweedError, StorageError

GDAL_SETTINGS = {"GDAL_CACHEMAX": 12 << 20, "GDAL_NUM_THREADS": "1"}
CLASS_NAMES_TAG = "CLASS_NAMES"
_READ_AHEAD = 2 << 20

# A missing georeference gets its own error, where it matters. `catch_warnings` is not safe under threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def open_raster(location: storage.Location) -> Iterator[Any]:
    """A rasterio dataset. Never share it: threads that do get wrong pixels with no error."""
    remote = _Remote(os.fspath(location)) if storage.is_url(location) else None
    try:
        with (
            rasterio.Env(**GDAL_SETTINGS),
            rasterio.open(remote.path if remote else location, opener=remote) as dataset,
        ):
            yield dataset
    except RasterioError as error:
        storage.version_of(location)
        if remote is None or remote.failure is None:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise GeoweedError(
                storage.redact(f"cannot read {os.fspath(location)}: it is truncated, damaged or not a raster ({cause})")
            ) from None
    # GDAL carries on without a mask or sidecar that it could not fetch, so look even after a success.
    if remote and remote.failure:
        raise StorageError(storage.redact(f"cannot read {os.fspath(location)}: {remote.failure}"))


class _Remote(FileContainer):
    """Serves GDAL through fsspec, so that one set of credentials covers images, models and results."""

    def __init__(self, url: str) -> None:
        self.store, self._real = storage.filesystem(url)
        self.failure: Exception | None = None
        # GDAL sees no signature, so none reaches its log.
        self.path = storage.redact(self._real).rpartition("://")[2]
        self._alone = self.path != self._real

    def guarded(self, call: Any, *arguments: Any, otherwise: Any, **options: Any) -> Any:
        """Exceptions cannot cross GDAL. Keep them for afterwards."""
        try:
            return call(*arguments, **options)
        except FileNotFoundError:
            return otherwise
        except Exception as error:
            self.failure = error
            return otherwise

    def _info(self, path: str) -> dict[str, Any]:
        if self._alone and path != self.path:
            return {}
        return dict(self.guarded(self.store.info, self._real if self._alone else path, otherwise={}))

    def open(self, path: str, mode: str = "r", **_: Any) -> Any:
        details = self._info(path)
        if details.get("type") != "file":
            raise FileNotFoundError(path)
        return io.BufferedReader(_Ranges(self, self._real if self._alone else path, details["size"]), _READ_AHEAD)

    def isfile(self, path: str) -> bool:
        return self._info(path).get("type") == "file"

    def isdir(self, path: str) -> bool:
        return self._info(path).get("type") == "directory"

    def ls(self, path: str) -> list[str]:
        if self._alone:
            return [storage.name_of(self.path)]
        return [storage.name_of(name) for name in self.guarded(self.store.ls, path, detail=False, otherwise=[])]

    def mtime(self, path: str) -> int:
        return 0

    def size(self, path: str) -> int:
        return int(self._info(path).get("size", 0))

    def rm(self, path: str) -> None:
        raise PermissionError(path)


class _Ranges(io.RawIOBase):
    def __init__(self, remote: _Remote, path: str, size: int) -> None:
        self._remote, self._path, self._size, self._position = remote, path, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, end = self._position, min(self._position + len(buffer), self._size)
        if start >= end or self._remote.failure:
            return 0
        data = self._remote.guarded(self._remote.store.cat_file, self._path, start=start, end=end, otherwise=b"")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
