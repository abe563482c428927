"""The 16 co-occurrence features of Wang & Lü (2014), from a list of pixel pairs.

The matrix is symmetric and is never scanned: each pair updates integer sums, so the cost follows the number of
pairs and not the number of grey levels. Logarithms are natural.
"""

import numpy as np

from geoweed.jit import Array, kernel

FEATURES = (
    "contrast", "dissimilarity", "homogeneity", "inverse_difference", "normalised_homogeneity",
    "mean", "variance", "std", "correlation", "sum_average", "sum_variance",
    "asm", "max_probability", "entropy", "sum_entropy", "difference_entropy",
)  # fmt: skip

_FIXED_POINT = 2.0**24
_TABLE_SIZE = 4096
_N_LOG_N = np.rint(np.arange(_TABLE_SIZE) * np.log(np.arange(_TABLE_SIZE).clip(1)) * _FIXED_POINT).astype(np.int64)


def workspace(levels: int) -> tuple[Array, Array]:
    """What `describe_pairs` needs: counts, which it leaves at zero, and weights for each grey-level gap."""
    gap = np.arange(levels)
    weights = np.column_stack([1 / (1 + gap**2), 1 / (1 + gap), 1 / (1 + (gap / levels) ** 2)])
    return np.zeros(levels * (levels + 3), np.int32), np.rint(weights * _FIXED_POINT).astype(np.int64)


@kernel
def _n_log_n(n: int) -> int:
    return _N_LOG_N[np.uint64(n)] if n < _TABLE_SIZE else np.int64(n * np.log(n) * _FIXED_POINT)


@kernel
def describe_pairs(
    first: Array, second: Array, count: int, counts: Array, gap_weights: Array, marginals: bool, out: Array
) -> None:
    """Write `FEATURES` for the first `count` pairs of uint8 levels. The last two need `marginals`."""
    levels = np.uint64(len(gap_weights))
    total = squares = gaps = gap_squares = near = inverse = normalised = 0
    for pair in range(count):
        low, high = np.uint64(min(first[pair], second[pair])), np.uint64(max(first[pair], second[pair]))
        counts[low * levels + high] += 1
        gap = high - low
        total += np.int64(low + high)
        squares += np.int64(low * low + high * high)
        gaps += np.int64(gap)
        gap_squares += np.int64(gap * gap)
        near += gap_weights[gap, 0]
        inverse += gap_weights[gap, 1]
        normalised += gap_weights[gap, 2]
    energy = peak = disorder = 0
    for pair in range(count):
        low, high = np.uint64(min(first[pair], second[pair])), np.uint64(max(first[pair], second[pair]))
        # A pair counts twice in one cell of the diagonal, or once in each of two cells beside it.
        diagonal = np.int64(low == high)
        cell = np.int64(counts[low * levels + high]) << diagonal
        counts[low * levels + high] = 0
        energy += (cell * cell) << (1 - diagonal)
        disorder += _n_log_n(cell) << (1 - diagonal)
        peak = max(peak, cell)
    pairs = np.float64(max(count, 1))
    entries = 2 * pairs
    mean, contrast = total / entries, gap_squares / pairs
    variance = max(squares / entries - mean * mean, 0.0)
    out[0], out[1] = contrast, gaps / pairs
    out[2], out[3] = near / pairs / _FIXED_POINT, inverse / pairs / _FIXED_POINT
    out[4] = normalised / pairs / _FIXED_POINT
    out[5], out[6], out[7] = mean, variance, np.sqrt(variance)
    out[8] = 1 - contrast / (2 * variance) if variance > 1e-9 else 1.0
    out[9], out[10] = 2 * mean, max(4 * variance - contrast, 0.0)
    out[11], out[12] = energy / (entries * entries), peak / entries
    out[13] = (_n_log_n(2 * count) - disorder) / entries / _FIXED_POINT
    if marginals:
        out[14] = _marginal_entropy(first, second, count, 1, counts)
        out[15] = _marginal_entropy(first, second, count, -1, counts)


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
