"""Serving GDAL through fsspec, so that one set of credentials covers images, models and results."""

import io
import os
from typing import Any

from rasterio.abc import FileContainer

from geoweed import storage

_READ_AHEAD = 2 << 20


class Remote(FileContainer):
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
    def __init__(self, remote: Remote, path: str, size: int) -> None:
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
