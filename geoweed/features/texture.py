"""Co-occurrence features per window, per region and per picture (Wang & Lü 2014)."""

from collections.abc import Sequence

import numpy as np

from geoweed.errors import GeoweedError
from geoweed.features.cooccurrence import FEATURES, describe_pairs, workspace
from geoweed.jit import Array, kernel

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
    """(wanted, at) float32 for the square round each flat position. Only pairs of valid pixels count."""
    out = np.empty((len(wanted), len(at)), np.float32)
    marginals = bool(wanted.max() >= FEATURES.index("sum_entropy"))
    _in_windows(grey, valid, at, window // 2, *step, *workspace(levels), marginals, wanted, out)
    return out


@kernel
def _in_windows(
    grey: Array, valid: Array, at: Array, radius: int, dy: int, dx: int, counts: Array, gaps: Array, marginals: bool,
    wanted: Array, out: Array,
) -> None:  # fmt: skip
    height, width = grey.shape
    levels, usable, offset = grey.reshape(-1), valid.reshape(-1), dy * width + dx
    first, second = np.empty((2 * radius + 1) ** 2, np.uint8), np.empty((2 * radius + 1) ** 2, np.uint8)
    features = np.zeros(len(FEATURES), np.float64)
    for i in range(len(at)):
        y, x = divmod(at[i], width)
        left, right = max(x - radius, 0) + max(-dx, 0), min(x + radius + 1, width) - max(dx, 0)
        count = 0
        for row in range(max(y - radius, 0) + max(-dy, 0), min(y + radius + 1, height) - max(dy, 0)):
            for place in range(row * width + left, row * width + right):
                own, other = np.uint64(place), np.uint64(place + offset)
                first[np.uint64(count)], second[np.uint64(count)] = levels[own], levels[other]
                count += usable[own] & usable[other]
        describe_pairs(first, second, count, counts, gaps, marginals, features)
        for k in range(len(wanted)):
            out[k, i] = features[wanted[k]] if count else np.nan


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


def cooccurrence_features(grey: Array, levels: int = 64, mask: Array | None = None, distance: int = 1) -> Array:
    """(4 directions, 16 features) of a picture whose values are below `levels`, or of its part under a mask."""
    if grey.min() < 0 or grey.max() >= levels or levels > 256:
        raise GeoweedError(
            f"grey values must be whole numbers below the {levels} levels, of which there are at most 256"
        )
    mask = np.ones(grey.shape, bool) if mask is None else mask.astype(bool)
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
