"""How far one date's mosaic lies from another's, by their plants."""

import math

import numpy as np
from scipy import fft, ndimage

from geoweed.archive.common_grid import resampled
from geoweed.imagery.grid import Grid
from geoweed.jit import Array
from geoweed.products.result import Result

SEARCH_M = 6
_SEARCH_CELLS, _CLEAR_PEAK = 1024, 6
_CLEAR_LIKENESS = 9
"""A correlation, times the root of the number of cells. On small plots, unrelated rows reach about 8."""

type Shift = tuple[float, float]
"""Metres east and north."""


def find_shift(first: Result, second: Result, grid: Grid) -> Shift | None:
    """What moves the second onto the first, if that is clear."""
    middle = grid.window._replace(
        top=grid.height // 2, left=grid.width // 2, bottom=grid.height // 2, right=grid.width // 2
    )
    part = grid.cut(middle.grown(_SEARCH_CELLS // 2).overlap(grid.window))
    fixed = _cover(first, part)
    if (shift := _phase_peak(fixed, _cover(second, part), part)) is None:
        return None
    pairs = np.array([fixed, _cover(second, part, shift)]).reshape(2, -1)
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] < _CLEAR_LIKENESS**2 or not pairs.std(axis=1).all():
        return None
    return shift if np.corrcoef(pairs)[0, 1] * math.sqrt(pairs.shape[1]) > _CLEAR_LIKENESS else None


def _cover(result: Result, grid: Grid, shift: Shift = (0, 0)) -> Array:
    return np.asarray(np.sqrt(sum(resampled(result, name, grid, shift) for name in ("crop_cover", "weed_cover"))))


def _phase_peak(fixed: Array, moving: Array, grid: Grid) -> Shift | None:
    """Phase correlation weighs all wavelengths alike, so gaps and patches outvote the rows."""
    reach = math.ceil(SEARCH_M / grid.pixel_size_m)
    shape = [fft.next_fast_len(max(side, reach + 2) + reach + 2) for side in fixed.shape]
    spectra = []
    for cover in (fixed, moving):
        seen = np.isfinite(cover)
        spectra.append(fft.rfft2(np.where(seen, cover - cover[seen].sum() / max(seen.sum(), 1), 0), shape))
    cross = spectra[0] * spectra[1].conj()
    match = np.roll(
        fft.irfft2(cross / (np.abs(cross) + 1e-3 * np.abs(cross).mean() + 1e-12), shape), (reach + 1, reach + 1), (0, 1)
    )
    match = match[: 2 * reach + 3, : 2 * reach + 3]
    row, column = np.add(np.unravel_index(np.argmax(match[1:-1, 1:-1]), np.subtract(match.shape, 2)), 1)
    peak = match[row - 1 : row + 2, column - 1 : column + 2].clip(0)
    if not np.sqrt((peak**2).sum()) > _CLEAR_PEAK * match.std():
        return None
    down, right = np.add(ndimage.center_of_mass(peak), (row - reach - 2, column - reach - 2)) * grid.transform.a
    # Adding zero turns -0.0 into 0.0.
    return round(float(right), 2) + 0, round(float(-down), 2) + 0
