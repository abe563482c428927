"""What a region looks like on its own: mean colours, gradients, co-occurrence texture and shape."""

import numpy as np

from geoweed.features import cooccurrence
from geoweed.features.cooccurrence import describe_pairs
from geoweed.features.pixels import UNBLURRED
from geoweed.jit import Array, kernel
from geoweed.segment.runs import ROW, START, STOP, count_of, grouped
from geoweed.simd import floats, load, prefetch, splat, store, total, where

_LEVELS = 32
_TEXTURE = np.array(
    [cooccurrence.FEATURES.index(name) for name in ("dissimilarity", "homogeneity", "correlation", "asm", "entropy")]
)
_RUN_PX, _AHEAD = 8, 128
_INSIDE = np.repeat(np.array([1, 0], np.float32), _RUN_PX)
_CHEQUER = np.arange(_RUN_PX + 1, dtype=np.uint8) % 2
_GRADIENT_FEATURES = 6
EXTRA_FEATURES = _GRADIENT_FEATURES + len(_TEXTURE)

AREA, SUM_Y, SUM_X, SUM_YY, SUM_XX, SUM_XY, OUTLINE, TOP, LEFT, BOTTOM, RIGHT = range(11)
"""Columns of a table of moments."""


def appearance(runs: Array, region: Array, place: Array, table: Array, bright: Array) -> Array:
    """(regions, pixel features + 2 + EXTRA_FEATURES) float32, for regions up to 8 px wide.

    `table` is that of `pixel_bank`, with the chances of plant and crop as two last rows. `place` is each run's first
    column in it.
    """
    count, looks = count_of(region), len(table) - 10
    first, order = grouped(region, count)
    out = np.empty((count, looks + 2 + EXTRA_FEATURES), np.float32)
    length = runs[:, STOP] - runs[:, START]
    _means(first, order, place, length, table, np.r_[:looks, looks + 8 : looks + 10], out)
    for number, own in enumerate(UNBLURRED):
        _gradients(first, order, place, length, table, own, looks + 4 * number, looks + 2 + 3 * number, out)
    out[:, -len(_TEXTURE) :] = region_texture(runs, region, bright, _TEXTURE)
    return out


def region_texture(runs: Array, region: Array, plane: Array, wanted: Array) -> Array:
    """(regions, wanted) co-occurrence features of a uint8 plane, on 32 levels."""
    area = np.bincount(region, runs[:, STOP] - runs[:, START])
    pairs = np.empty((2, int(area.max(initial=0)) + _RUN_PX), np.uint8)
    plane, out = np.ascontiguousarray(plane), np.empty((len(area), len(wanted)), np.float32)
    _texture(*grouped(region, len(area)), runs, plane, pairs, *cooccurrence.workspace(_LEVELS), wanted, out)
    return out


@kernel
def _from_run(table: Array, row: int, place: int) -> Array:
    """A run's values, and those after it up to 8."""
    at = row * table.shape[1] + place
    # A region reads from too many places at once for the processor to foresee the next.
    prefetch(table, at + _AHEAD)
    return floats(load(table, at, _RUN_PX, table.size - at))


@kernel
def _means(first: Array, order: Array, place: Array, length: Array, table: Array, rows: Array, out: Array) -> None:
    """Weighted by the chance of being a plant. The sums are whole numbers that float32 holds exactly."""
    sums, zeros = np.zeros((len(rows), _RUN_PX), np.float32), splat(np.float32(0), _RUN_PX)
    for region in range(len(out)):
        weights = zeros
        for k in range(first[region], first[region + 1]):
            at = place[order[k]]
            weight = _from_run(table, len(table) - 2, at) * load(_INSIDE, _RUN_PX - length[order[k]], _RUN_PX, _RUN_PX)
            weights = weights + weight
            for feature in range(len(rows)):
                before = load(sums, feature * _RUN_PX, _RUN_PX, _RUN_PX)
                store(sums, feature * _RUN_PX, before + weight * _from_run(table, rows[feature], at), _RUN_PX)
        share = np.float32(1) / total(weights)
        for feature in range(len(rows)):
            out[region, feature] = total(load(sums, feature * _RUN_PX, _RUN_PX, _RUN_PX)) * share
            store(sums, feature * _RUN_PX, zeros, _RUN_PX)


@kernel
def _gradients(
    first: Array, order: Array, place: Array, length: Array, table: Array, own: int, sides: int, column: int, out: Array
) -> None:
    """A plane's spread, the strength of its gradient, and how much of that points one way."""
    for region in range(len(out)):
        area, values = 0, splat(np.float32(0), _RUN_PX)
        squares = across = down = both = values
        for k in range(first[region], first[region + 1]):
            at, inside = place[order[k]], load(_INSIDE, _RUN_PX - length[order[k]], _RUN_PX, _RUN_PX)
            value = _from_run(table, own, at) * inside
            dx = (_from_run(table, sides + 1, at) - _from_run(table, sides, at)) * inside
            dy = (_from_run(table, sides + 3, at) - _from_run(table, sides + 2, at)) * inside
            area, values, squares = area + length[order[k]], values + value, squares + value * value
            across, down, both = across + dx * dx, down + dy * dy, both + dx * dy
        xx, yy, xy = np.float64(total(across)), np.float64(total(down)), np.float64(total(both))
        out[region, column] = np.sqrt(area * np.float64(total(squares)) - np.float64(total(values)) ** 2) / area
        out[region, column + 1] = np.sqrt((xx + yy) / area)
        out[region, column + 2] = np.sqrt((xx - yy) ** 2 + 4 * xy * xy) / (xx + yy + 1000)


@kernel
def _levels(plane: Array, at: int) -> Array:
    return load(plane, at, _RUN_PX, plane.size - at) / (256 // _LEVELS)


@kernel
def _texture(
    first: Array,
    order: Array,
    runs: Array,
    plane: Array,
    pairs: Array,
    counts: Array,
    pair_sums: Array,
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
            y, start, stop = runs[run, ROW], runs[run, START], runs[run, STOP]
            for x in range(start, stop, _RUN_PX):
                at, is_down = y * width + x, load(_CHEQUER, (x + y) & 1, _RUN_PX, _RUN_PX) != 0
                below = at + width * (y + 1 < height)
                beside = where(is_down, _levels(plane, below), _levels(plane, at + 1))
                store(own, count + x - start, _levels(plane, at), _RUN_PX)
                store(other, count + x - start, beside, _RUN_PX)
            count += stop - start
            if stop == width and (stop + y) & 1:
                other[count - 1] = own[count - 1]
        describe_pairs(own, other, count, counts, pair_sums, False, features)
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


def joined_moments(sums: Array, group: Array) -> Array:
    """The moments of groups of labels, which are numbered in the order of their first labels."""
    out = np.empty((count_of(group), sums.shape[1]), np.int64)
    _join_moments(sums, group, out)
    return out


@kernel
def _join_moments(sums: Array, group: Array, out: Array) -> None:
    started = 0
    for label in range(len(sums)):
        k = group[label]
        for column in range(sums.shape[1]):
            own, before = sums[label, column], out[k, column]
            joined = own + before if column < TOP else min(own, before) if column < BOTTOM else max(own, before)
            out[k, column] = own if k == started else joined
        started += k == started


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
