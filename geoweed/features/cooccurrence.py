"""The 16 co-occurrence features of Wang & Lü (2014), from a list of pixel pairs.

The matrix is symmetric and is never scanned: each pair updates integer sums, so the cost follows the number of
pairs and not the number of grey levels. Logarithms are natural.
"""

from functools import cache

import numpy as np

from geoweed.jit import Array, kernel
from geoweed.simd import lane, load, splat

FEATURES = (
    "contrast", "dissimilarity", "homogeneity", "inverse_difference", "normalised_homogeneity",
    "mean", "variance", "std", "correlation", "sum_average", "sum_variance",
    "asm", "max_probability", "entropy", "sum_entropy", "difference_entropy",
)  # fmt: skip

_FIXED_POINT = 2.0**24
_TABLE_SIZE = 4096
_N_LOG_N = np.rint(np.arange(_TABLE_SIZE) * np.log(np.arange(_TABLE_SIZE).clip(1)) * _FIXED_POINT).astype(np.int64)
_SUMS = 8


@cache
def _pair_sums(levels: int) -> Array:
    """What a pair in each cell adds to the sums that are linear in the matrix."""
    low, high = np.indices((levels, levels)).reshape(2, -1)
    gap = np.abs(high - low)
    weights = np.rint(_FIXED_POINT / np.array([1 + gap**2, 1 + gap, 1 + (gap / levels) ** 2]))
    return np.column_stack([np.ones_like(gap), low + high, low**2 + high**2, gap, gap**2, *weights]).astype(np.int64)


def workspace(levels: int) -> tuple[Array, Array]:
    """What the kernels need: a matrix of counts, which they leave at zero, and each cell's sums."""
    return np.zeros((levels, levels), np.int32), _pair_sums(levels)


@kernel
def _n_log_n(n: int) -> int:
    return _N_LOG_N[np.uint64(n)] if n < _TABLE_SIZE else np.int64(n * np.log(n) * _FIXED_POINT)


@kernel
def describe_pairs(
    first: Array, second: Array, count: int, counts: Array, pair_sums: Array, marginals: bool, out: Array
) -> None:
    """Write `FEATURES` for the first `count` pairs of uint8 levels. The last two need `marginals`."""
    sums = splat(np.int64(0), _SUMS)
    for pair in range(count):
        low, high = min(first[pair], second[pair]), max(first[pair], second[pair])
        counts[low, high] += 1
        sums = sums + load(pair_sums, (np.int64(low) * len(counts) + np.int64(high)) * _SUMS, _SUMS, _SUMS)
    energy = peak = disorder = 0
    for pair in range(count):
        low, high = min(first[pair], second[pair]), max(first[pair], second[pair])
        # A pair counts twice in one cell of the diagonal, or once in each of two cells beside it.
        diagonal = np.int64(low == high)
        cell = np.int64(counts[low, high]) << diagonal
        counts[low, high] = 0
        energy += (cell * cell) << (1 - diagonal)
        disorder += _n_log_n(cell) << (1 - diagonal)
        peak = max(peak, cell)
    _describe(sums, energy, peak, disorder, out)
    if marginals:
        out[14] = _marginal_entropy(first, second, count, 1, counts.reshape(-1))
        out[15] = _marginal_entropy(first, second, count, -1, counts.reshape(-1))


@kernel
def _describe(sums: Array, energy: int, peak: int, disorder: int, out: Array) -> None:
    count = lane(sums, 0)
    per_pair = 1 / max(count, 1)
    per_entry, per_weight = per_pair / 2, per_pair * (1 / _FIXED_POINT)
    mean, contrast = lane(sums, 1) * per_entry, lane(sums, 4) * per_pair
    variance = max(lane(sums, 2) * per_entry - mean * mean, 0.0)
    out[0], out[1] = contrast, lane(sums, 3) * per_pair
    out[2], out[3], out[4] = lane(sums, 5) * per_weight, lane(sums, 6) * per_weight, lane(sums, 7) * per_weight
    out[5], out[6], out[7] = mean, variance, np.sqrt(variance)
    out[8] = 1 - contrast / (2 * variance) if variance > 1e-9 else 1.0
    out[9], out[10] = 2 * mean, max(4 * variance - contrast, 0.0)
    out[11], out[12] = energy * per_entry * per_entry, peak * per_entry
    out[13] = (_n_log_n(2 * count) - disorder) * per_weight / 2


@kernel
def _marginal_entropy(first: Array, second: Array, count: int, sign: int, counts: Array) -> float:
    for pair in range(count):
        counts[np.uint64(abs(np.int64(first[pair]) + sign * np.int64(second[pair])))] += 1
    disorder = 0
    for pair in range(count):
        level = np.uint64(abs(np.int64(first[pair]) + sign * np.int64(second[pair])))
        disorder += _n_log_n(np.int64(counts[level]))
        counts[level] = 0
    return (_n_log_n(count) - disorder) / max(count, 1) / _FIXED_POINT


@cache
def increments(most_pairs: int) -> Array:
    """(2, n, 2): how energy and disorder grow when a cell with n pairs gains one, off the diagonal and on it."""
    count = np.arange(most_pairs + 1)
    off, on = (
        np.column_stack([cell**2, np.rint(cell * np.log(cell.clip(1)) * _FIXED_POINT)]).astype(np.int64) * cells
        for cell, cells in ((count, 2), (2 * count, 1))
    )
    return np.diff([off, on], axis=1)


@kernel
def describe_sliding(
    low: Array, high: Array, starts: Array, stops: Array, counts: Array, pair_sums: Array, steps: Array,
    wanted: Array, out: Array,
) -> None:  # fmt: skip
    """`out[i]` gets the wanted features of the pairs from `starts[i]` to `stops[i]`, or NaN. Both must ascend.

    Only the pairs that enter and leave are looked at, unless a feature needs them all.
    """
    features, cells, needs_all = np.zeros(len(FEATURES)), counts.reshape(-1), False
    for feature in wanted:
        needs_all |= feature == 12 or feature >= 14
    sums, curved, start, stop = splat(np.int64(0), _SUMS), splat(np.int64(0), 2), 0, 0
    for i in range(len(starts)):
        if needs_all:
            describe_pairs(low[starts[i] :], high[starts[i] :], stops[i] - starts[i], counts, pair_sums, True, features)
        else:
            for pair in range(np.uint64(start), np.uint64(min(starts[i], stop))):
                cell = np.int64(low[pair]) * len(counts) + np.int64(high[pair])
                cells[cell] -= 1
                sums = sums - load(pair_sums, cell * _SUMS, _SUMS, _SUMS)
                curved = curved - load(steps, 2 * ((low[pair] == high[pair]) * steps.shape[1] + cells[cell]), 2, 2)
            for pair in range(np.uint64(max(starts[i], stop)), np.uint64(stops[i])):
                cell = np.int64(low[pair]) * len(counts) + np.int64(high[pair])
                sums = sums + load(pair_sums, cell * _SUMS, _SUMS, _SUMS)
                curved = curved + load(steps, 2 * ((low[pair] == high[pair]) * steps.shape[1] + cells[cell]), 2, 2)
                cells[cell] += 1
            start, stop = starts[i], stops[i]
            _describe(sums, lane(curved, 0), 0, lane(curved, 1), features)
        for k in range(len(wanted)):
            out[i, k] = features[np.uint64(wanted[k])] if stops[i] > starts[i] else np.nan
    for pair in range(start, stop):
        counts[low[pair], high[pair]] = 0
