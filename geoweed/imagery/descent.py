"""Reading a column of a mosaic from top to bottom, so that the halos of its tiles are decoded only once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from geoweed.imagery.grid import Window
from geoweed.imagery.sources import Source
from geoweed.jit import Array

_PIECE_BYTES = 28 << 20


@dataclass(frozen=True)
class Descent(Source):
    """For one thread, and one choice of bands."""

    original: Source
    column: Window
    """All that will be read."""
    overlap_px: int
    """How far a window may reach back over the one before it."""
    _pieces: dict[Window, tuple[Array, Array | None]] = field(default_factory=dict)

    def read(self, window: Window, bands: Sequence[int]) -> tuple[Array, Array | None]:
        for old in [
            piece for piece in self._pieces if piece.bottom <= min(window.top, window.bottom - self.overlap_px)
        ]:
            del self._pieces[old]
        row_bytes, block = (
            self.column.shape[1] * len(bands) * np.dtype(self.header.dtype).itemsize,
            self.header.block[0],
        )
        values, masks = [], []
        for piece in self.column.strips(max(_PIECE_BYTES // row_bytes // block, 1) * block):
            if not (shared := piece.overlap(window)).empty:
                if piece not in self._pieces:
                    self._pieces[piece] = self.original.read(piece, bands)
                (stored, mask), part = self._pieces[piece], shared.within(piece).slices
                values.append(stored[(..., *part)])
                masks.append(np.ones(shared.shape, bool) if mask is None else mask[part].copy())
        return (values[0], masks[0]) if len(values) == 1 else (np.concatenate(values, axis=1), np.vstack(masks))

    def version(self) -> list[str]:
        return self.original.version()
