"""Co-occurrence features per window, per region and per picture (Wang & Lü 2014)."""

from collections.abc import Sequence

import numpy as np

from geoweed.errors import GeoweedError
from geoweed.features.cooccurrence import FEATURES, describe_pairs, describe_sliding, increments, workspace
from geoweed.jit import Array, kernel
from geoweed.settings import check_range

MOST_DISTANCE_PX = 1000
DIRECTIONS = {0: (0, 1), 45: (-1, 1), 90: (-1, 0), 135: (-1, -1)}
"""Degrees anticlockwise from east, and the step in rows and columns."""


def feature_indexes(names: str | Sequence[str]) -> Array:
    words = [name.strip().lower().replace("-", "_") for name in (names.split(",") if isinstance(names, str) else names)]
    if words == ["all"]:
        return np.arange(len(FEATURES))
    if unknown := [word for word in words if word not in FEATURES]:
        raise GeoweedError(f"{unknown[0]!r} is not a texture feature: use all, or some of {', '.join(FEATURES)}")
    return np.array([FEATURES.index(word) for word in words])


def in_windows(
    grey: Array, valid: Array, at: Array, window: int, levels: int, step: tuple[int, int], wanted: Array
) -> Array:
    """(wanted, at) float32 for the square round each ascending flat position. Only pairs of valid pixels count."""
    out, rows = (
        np.empty((len(at), len(wanted)), np.float32),
        np.searchsorted(at, np.arange(len(grey) + 1) * grey.shape[1]),
    )
    _in_windows(grey, valid, at, rows, window // 2, *step, *workspace(levels), increments(window**2), wanted, out)
    return out.T


@kernel
def _in_windows(
    grey: Array, valid: Array, at: Array, rows: Array, radius: int, dy: int, dx: int, counts: Array, pair_sums: Array,
    steps: Array, wanted: Array, out: Array,
) -> None:  # fmt: skip
    """A row's pairs are listed column by column, so that each window is one stretch of the list."""
    height, width = grey.shape
    levels, usable, offset = grey.reshape(-1), valid.reshape(-1), dy * width + dx
    low, high = np.empty((2 * radius + 1) * width + 1, np.uint8), np.empty((2 * radius + 1) * width + 1, np.uint8)
    before, starts, stops = np.empty(width + 1, np.int64), np.empty(width, np.int64), np.empty(width, np.int64)
    for y in range(height):
        windows, count = rows[y + 1] - rows[y], 0
        if windows == 0:
            continue
        top, bottom = max(y - radius, 0) + max(-dy, 0), min(y + radius + 1, height) - max(dy, 0)
        for x in range(width):
            before[x] = count
            for row in range(top, bottom if 0 <= x + dx < width else top):
                own, other, place = np.uint64(row * width + x), np.uint64(row * width + x + offset), np.uint64(count)
                low[place], high[place] = min(levels[own], levels[other]), max(levels[own], levels[other])
                count += usable[own] & usable[other]
        before[width] = count
        for i in range(windows):
            x = at[rows[y] + i] - y * width
            starts[i] = before[min(max(x - radius, 0) + max(-dx, 0), width)]
            stops[i] = max(before[max(min(x + radius + 1, width) - max(dx, 0), 0)], starts[i])
        describe_sliding(low, high, starts[:windows], stops, counts, pair_sums, steps, wanted, out[rows[y] :])


def pair_slices(shape: tuple[int, ...], step: tuple[int, int]) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where each pair's first and second pixels are."""
    first, second = (
        tuple(
            slice(max(-sign * move, 0), max(side - max(sign * move, 0), 0))
            for move, side in zip(step, shape, strict=True)
        )
        for sign in (1, -1)
    )
    return first, second


def of_pairs(first: Array, second: Array, levels: int) -> Array:
    """All `FEATURES`, or NaN where there are no pairs."""
    out = np.full(len(FEATURES), np.nan)
    if len(first):
        describe_pairs(
            np.ascontiguousarray(first, np.uint8),
            np.ascontiguousarray(second, np.uint8),
            len(first),
            *workspace(levels),
            True,
            out,
        )
    return out


def with_mask(grey: Array, mask: Array | None) -> tuple[Array, Array]:
    """A user's picture as a plain array, and the pixels that both the mask and a masked array's own leave in."""
    if np.ndim(grey) != 2 or (mask is not None and np.shape(mask) != np.shape(grey)):
        raise GeoweedError(f"the picture and any mask must have one (y, x) shape, not {np.shape(grey)}")
    kept = ~np.ma.getmaskarray(grey) & (True if mask is None else np.asarray(mask, bool))
    return np.ascontiguousarray(grey), np.ascontiguousarray(kept)


def cooccurrence_features(grey: Array, levels: int = 64, mask: Array | None = None, distance: int = 1) -> Array:
    """(4 directions, 16 features) of a picture whose values are below `levels`, or of its part under a mask."""
    grey, mask = with_mask(grey, mask)
    check_range("levels", levels, 1, 256)
    check_range("distance", distance, 1, MOST_DISTANCE_PX, "pixels")
    if not np.isin(grey[mask], np.arange(levels)).all():
        raise GeoweedError(f"grey values must be whole numbers from 0 to {levels - 1}: scale them, and mask any NaN")
    rows = []
    for dy, dx in DIRECTIONS.values():
        first, second = pair_slices(grey.shape, (dy * distance, dx * distance))
        both = mask[first] & mask[second]
        rows.append(of_pairs(grey[first][both], grey[second][both], levels))
    return np.array(rows)


def quantised(values: Array, levels: int, low: float = 0, high: float = 256) -> Array:
    return np.asarray(
        np.nan_to_num((values - np.float32(low)) * np.float32(levels / (high - low))).clip(0, levels - 1)
    ).astype(np.uint8)
