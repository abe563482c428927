"""What a region looks like on its own: mean colours, gradients, co-occurrence texture and shape."""

import numpy as np

from geoweed.features import cooccurrence
from geoweed.features.colour import BRIGHT, GREEN
from geoweed.features.cooccurrence import describe_pairs
from geoweed.jit import Array, kernel
from geoweed.segment.runs import ROW, START, STOP, count_of, grouped

_LEVELS = 32
_TEXTURE = np.array(
    [cooccurrence.FEATURES.index(name) for name in ("dissimilarity", "homogeneity", "correlation", "asm", "entropy")]
)
_GRADIENT_FEATURES = 6
EXTRA_FEATURES = _GRADIENT_FEATURES + len(_TEXTURE)

AREA, SUM_Y, SUM_X, SUM_YY, SUM_XX, SUM_XY, OUTLINE, TOP, LEFT, BOTTOM, RIGHT = range(11)
"""Columns of a table of moments."""


def appearance(runs: Array, region: Array, colours: Array, pixels: Array, columns: Array, weights: Array) -> Array:
    """(regions, pixel features + EXTRA_FEATURES) float32.

    `columns` gives, for each pixel of the runs in turn, its place in the (features, n) `pixels` and in `weights`.
    """
    count = count_of(region)
    first, order = grouped(region, count)
    offset = np.concatenate([[0], np.cumsum(runs[:, STOP] - runs[:, START])])
    out = np.empty((count, len(pixels) + EXTRA_FEATURES), np.float32)
    _means(first, order, offset, columns, pixels, weights, out)
    _gradients(first, order, runs, colours[GREEN], out[:, len(pixels) :])
    _gradients(first, order, runs, colours[BRIGHT], out[:, len(pixels) + _GRADIENT_FEATURES // 2 :])
    out[:, -len(_TEXTURE) :] = region_texture(runs, region, colours[BRIGHT], _TEXTURE)
    return out


def region_texture(runs: Array, region: Array, plane: Array, wanted: Array) -> Array:
    """(regions, wanted) co-occurrence features of a uint8 plane, on 32 levels."""
    area = np.bincount(region, runs[:, STOP] - runs[:, START])
    pairs, out = np.empty((2, int(area.max(initial=0))), np.uint8), np.empty((len(area), len(wanted)), np.float32)
    _texture(*grouped(region, len(area)), runs, plane, pairs, *cooccurrence.workspace(_LEVELS), wanted, out)
    return out


@kernel
def _means(
    first: Array, order: Array, offset: Array, columns: Array, pixels: Array, weights: Array, out: Array
) -> None:
    sums = np.empty(len(pixels), np.uint32)
    for region in range(len(out)):
        sums[:] = 0
        total = 0
        for run in order[first[region] : first[region + 1]]:
            # Neighbours are much alike, so every second pixel will do.
            for place in range(offset[run], offset[run + 1], 2):
                column = np.uint64(columns[np.uint64(place)])
                total += weights[column]
                for feature in range(len(sums)):
                    sums[feature] += weights[column] * pixels[feature, column]
        for feature in range(len(sums)):
            out[region, feature] = np.float32(sums[feature]) / np.float32(total)


@kernel
def _gradients(first: Array, order: Array, runs: Array, plane: Array, out: Array) -> None:
    """A plane's spread, the strength of its gradient, and how much of that points one way."""
    height, width = plane.shape
    for region in range(len(out)):
        area = total = squares = xx = yy = xy = 0
        for run in order[first[region] : first[region + 1]]:
            y = runs[run, ROW]
            above, row, below = max(y - 1, 0), np.uint64(y), min(y + 1, height - 1)
            for x in range(runs[run, START], runs[run, STOP]):
                value = np.int64(plane[row, np.uint64(x)])
                dx = np.int64(plane[row, np.uint64(min(x + 1, width - 1))]) - plane[row, np.uint64(max(x - 1, 0))]
                dy = np.int64(plane[np.uint64(below), np.uint64(x)]) - plane[np.uint64(above), np.uint64(x)]
                area, total, squares = area + 1, total + value, squares + value * value
                xx, yy, xy = xx + dx * dx, yy + dy * dy, xy + dx * dy
        out[region, 0] = np.sqrt(area * squares - total * total) / area
        out[region, 1] = np.sqrt((xx + yy) / area)
        out[region, 2] = np.sqrt((xx - yy) ** 2 + 4 * xy * xy) / (xx + yy + 1000)


@kernel
def _texture(
    first: Array,
    order: Array,
    runs: Array,
    plane: Array,
    pairs: Array,
    counts: Array,
    gaps: Array,
    wanted: Array,
    out: Array,
) -> None:
    """Each pixel pairs with the one to its right or the one below, in a chequer pattern."""
    height, width = plane.shape
    features = np.empty(len(cooccurrence.FEATURES))
    own, other = pairs[0], pairs[1]
    for region in range(len(out)):
        count = 0
        for run in order[first[region] : first[region + 1]]:
            y = runs[run, ROW]
            for x in range(runs[run, START], runs[run, STOP]):
                down = (x + y) & 1
                beside = plane[np.uint64(min(y + down, height - 1)), np.uint64(min(x + 1 - down, width - 1))]
                own[count] = plane[np.uint64(y), np.uint64(x)] // (256 // _LEVELS)
                other[count] = beside // (256 // _LEVELS)
                count += 1
        describe_pairs(own, other, count, counts, gaps, False, features)
        for column in range(len(wanted)):
            out[region, column] = features[wanted[column]]


def moments(runs: Array, pairs: Array, label: Array) -> Array:
    """Exact sums over each label's pixels, with the outline that it turns to bare ground and its box."""
    out = np.zeros((count_of(label), RIGHT + 1), np.int64)
    out[:, [TOP, LEFT]] = np.iinfo(np.int32).max
    _moments(runs, pairs, label, out)
    return out


@kernel
def _moments(runs: Array, pairs: Array, label: Array, out: Array) -> None:
    for run in range(len(runs)):
        y, start, stop = np.int64(runs[run, ROW]), np.int64(runs[run, START]), np.int64(runs[run, STOP])
        n, k = stop - start, label[run]
        sum_x = n * (start + stop - 1) // 2
        out[k, AREA] += n
        out[k, SUM_Y] += n * y
        out[k, SUM_X] += sum_x
        out[k, SUM_YY] += n * y * y
        out[k, SUM_XX] += n * start * (stop - 1) + (n - 1) * n * (2 * n - 1) // 6
        out[k, SUM_XY] += y * sum_x
        out[k, OUTLINE] += 2 * n + 2
        out[k, TOP], out[k, LEFT] = min(out[k, TOP], y), min(out[k, LEFT], start)
        out[k, BOTTOM], out[k, RIGHT] = y + 1, max(out[k, RIGHT], stop)
    for pair in range(len(pairs)):
        out[label[pairs[pair, 0]], OUTLINE] -= pairs[pair, 2]
        out[label[pairs[pair, 1]], OUTLINE] -= pairs[pair, 2]


def shape(sums: Array) -> Array:
    """(n, 4) float32 from moments: the logarithms of the area, the two axes and the mean thickness."""
    area = sums[:, AREA]
    yy, xx, xy = (
        (area * sums[:, second] - sums[:, a] * sums[:, b]) / area**2
        for second, a, b in ((SUM_YY, SUM_Y, SUM_Y), (SUM_XX, SUM_X, SUM_X), (SUM_XY, SUM_Y, SUM_X))
    )
    middle, gap = (yy + xx) / 2, np.sqrt((yy - xx) ** 2 / 4 + xy**2)
    sizes = [area, middle + gap, middle - gap, area / (sums[:, OUTLINE] + 8)]
    return np.log(np.column_stack(sizes) + 0.5).astype(np.float32)
