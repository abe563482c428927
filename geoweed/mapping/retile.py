"""A tiled copy of a striped file. Read directly, each strip would be decoded again by every tile along it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numcodecs
import numpy as np

from geoweed import storage
from geoweed.imagery.grid import Window
from geoweed.imagery.sources import Source
from geoweed.jit import Array

_CODEC = numcodecs.LZ4()
_BAND_BYTES, _WIDTH_PX = 64 << 20, 1024
_MOST_REPEATS = 2


def is_worth_retiling(source: Source, tile_px: int) -> bool:
    return source.header.block[1] > _MOST_REPEATS * tile_px


@dataclass(frozen=True)
class Retiled(Source):
    """Blocks in a staging folder, which all workers can reach."""

    original: Source
    folder: str

    @property
    def _rows(self) -> int:
        header = self.header
        row_bytes = header.grid.width * len(header.tags) * np.dtype(header.dtype).itemsize
        return int(max(min(_BAND_BYTES // row_bytes, 512) // header.block[0], 1) * header.block[0])

    def _bands(self, window: Window) -> list[Window]:
        whole = self.header.grid.window
        tops = range(window.top // self._rows * self._rows, window.bottom, self._rows)
        return [Window(top, 0, top + self._rows, whole.right).overlap(whole) for top in tops]

    def unfinished(self) -> list[Window]:
        done = set(storage.files_under(f"{self.folder}/done"))
        return [band for band in self._bands(self.header.grid.window) if str(band.top) not in done]

    def copy(self, band: Window) -> None:
        values, mask = self.original.read(band, range(len(self.header.tags)))
        for left in range(0, band.right, _WIDTH_PX):
            planes = [plane[:, left : left + _WIDTH_PX] for plane in (*values, *([] if mask is None else [mask]))]
            storage.write(f"{self.folder}/{band.top}-{left}", _CODEC.encode(np.stack(planes, dtype=values.dtype)))
        storage.write(f"{self.folder}/done/{band.top}", b"")

    def read(self, window: Window, bands: Sequence[int]) -> tuple[Array, Array | None]:
        values, mask = np.empty((len(bands), *window.shape), self.header.dtype), np.ones(window.shape, bool)
        for band in self._bands(window):
            for left in range(window.left // _WIDTH_PX * _WIDTH_PX, window.right, _WIDTH_PX):
                block = band._replace(left=left, right=min(left + _WIDTH_PX, band.right))
                data = _CODEC.decode(storage.read(f"{self.folder}/{band.top}-{left}"))
                shared = block.overlap(window)
                planes = np.frombuffer(data, values.dtype).reshape(-1, *block.shape)[
                    (..., *shared.within(block).slices)
                ]
                for plane, index in zip(values, bands, strict=True):
                    plane[shared.within(window).slices] = planes[index]
                if len(planes) > len(self.header.tags):
                    mask[shared.within(window).slices] = planes[-1]
        return values, mask

    def version(self) -> list[str]:
        return self.original.version()
