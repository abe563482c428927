"""Which pixels lie outside the imaged ground."""

import numpy as np

from geoweed.features.filters import grow, shrink
from geoweed.jit import Array

REACH_PX = 17
_SENTINELS = (-9999, -10000, -32767, -32768)


def declared_valid(values: Array, nodata: float | None) -> Array | None:
    """False where every band is `nodata`, or any is not a number. One band at 255 is only a bright pixel."""
    if values.dtype.kind == "f":
        # Sentinels such as -10000 and 3e38 are no reflectance in any one band, declared or not.
        valid = (values.min(axis=0) > -999) & (values.max(axis=0) < 1e30)
        return np.asarray(valid if nodata is None else valid & (values != nodata).any(axis=0))
    return None if nodata is None else np.asarray((values != int(nodata)).any(axis=0))


def undeclared_border(values: Array) -> Array | None:
    """Solid black or white, 9 px across or more, with its ragged or JPEG-blurred edge.

    A shadow or a white stone is too small or too uneven to count.
    """
    if not is_fill(values[:, ::4], slack=2).any():
        return None
    solid = shrink(is_fill(values, slack=2).view(np.uint8), 1, 3)
    if not solid.any():
        return None
    return np.asarray(grow(solid, 1, 3, 9).view(bool) & is_fill(values))


def is_fill(values: Array, slack: int = 20) -> Array:
    """`slack` is in 255ths of the range."""
    darkest, brightest = values.min(axis=0), values.max(axis=0)
    if values.dtype == np.uint8:
        return np.asarray((brightest <= slack) | (darkest >= 255 - slack))
    # Wider types may use any part of their range, so only exact fills are safe to call a border.
    whites = (1, 255, 65535) if values.dtype.kind == "f" else (255, 4095, 65280, np.iinfo(values.dtype).max)
    fills = (0, *whites, *(_SENTINELS if values.dtype.kind == "i" else ()))
    return np.asarray((darkest == brightest) & np.logical_or.reduce([darkest == level for level in fills]))
