"""What surrounds a region: the vegetation near it, and the crop row that it may stand in."""

from dataclasses import dataclass

import numpy as np

from geoweed.jit import Array, kernel
from geoweed.segment.runs import grouped
from geoweed.simd import load, splat, store

_BUCKET_PX, _WIDTH, _FEW, _MANY = 32, 16, 8, 64
ROW_BLOCK_PX, ROW_RADIUS_PX = 64, 176
ROW_REACH_PX = ROW_BLOCK_PX // 2 + ROW_RADIUS_PX
_BIN_PX, _DIRECTIONS, _LEAST_MASS = 4, 64, 0.5
_MOST_VOTERS = 640
_BINS = 2 * ROW_RADIUS_PX // _BIN_PX + 2
_WIDEST, _LINES = 24, 32
"""In bins: the widest band that is compared, and the lines that can pass through one block."""
_FIRST_LINE = (_BINS - _LINES) // 2
_ANGLES = np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
_ACROSS = (np.array([np.cos(_ANGLES), np.sin(_ANGLES)]) / _BIN_PX).astype(np.float32)
ROW_FEATURES = 7


@dataclass(frozen=True)
class Places:
    """Regions as weighted points, sorted into buckets so that the near ones are found at once."""

    centre: Array
    """(regions, 2) int32 row and column."""
    first: Array
    order: Array
    points: Array
    """(2, regions) float32: the centres in that order."""
    columns: int

    @classmethod
    def of(cls, centre: Array, shape: tuple[int, ...]) -> Places:
        rows, columns = (side // _BUCKET_PX + 1 for side in shape)
        first, order = grouped(centre[:, 0] // _BUCKET_PX * columns + centre[:, 1] // _BUCKET_PX, rows * columns)
        return cls(centre, first, order, np.ascontiguousarray(centre[order].T, np.float32), columns)

    def means(self, values: Array, mass: Array, radius_px: int, wanted: Array) -> Array:
        """For the wanted regions: the means of (regions, n) values within a radius, then the vegetation's cover."""
        out = np.empty((len(wanted), values.shape[1] + 1), np.float32)
        values = np.ascontiguousarray(values)
        _means(self.centre[wanted], self.points, self.first, self.order, self.columns, values, mass, radius_px, out)
        return out

    def rows(self, mass: Array, wanted: Array) -> Array:
        """(wanted, ROW_FEATURES): how the `mass` lines up through each region, in the local row direction."""
        block = self.centre[wanted] // ROW_BLOCK_PX
        blocks = grouped(block[:, 0] * self.columns + block[:, 1], 0)
        out = np.zeros((len(wanted), ROW_FEATURES), np.float32)
        _rows(self.centre, self.points, self.first, self.order, self.columns, mass, wanted, *blocks, out)
        return out


@kernel
def _near(
    points: Array, first: Array, order: Array, columns: int, y: int, x: int, radius: int, found: Array, weight: Array
) -> int:
    """List the regions within a radius of a point, with weights that fall to zero there."""
    count, size = 0, points.shape[1]
    left, right = max(x - radius, 0) // _BUCKET_PX, min((x + radius) // _BUCKET_PX + 1, columns)
    for row in range(max(y - radius, 0) // _BUCKET_PX, min((y + radius) // _BUCKET_PX + 1, len(first) // columns)):
        start, stop = first[row * columns + left], first[min(row * columns + right, len(first) - 1)]
        for at in range(start, stop, _WIDTH):
            dy, dx = load(points, at, _WIDTH, size - at) - y, load(points, size + at, _WIDTH, size - at) - x
            store(weight, count + at - start, (dy * dy + dx * dx - radius * radius) * (-1 / (radius * radius)), _WIDTH)
        shift = count - start
        for at in range(start, stop):
            own = weight[np.uint64(at + shift)]
            found[np.uint64(count)], weight[np.uint64(count)] = order[np.uint64(at)], own
            count += own > 0
    return count


@kernel
def _means(
    centre: Array, points: Array, first: Array, order: Array, columns: int, values: Array, mass: Array, radius: int,
    out: Array,
) -> None:  # fmt: skip
    given = centre, points, first, order, columns, values, mass, radius, out
    if values.shape[1] > _FEW:
        _means_by(splat(np.float32(0), _MANY), _MANY, *given)
    else:
        _means_by(splat(np.float32(0), _FEW), _FEW, *given)


@kernel
def _means_by(
    zeros: Array, step: int, centre: Array, points: Array, first: Array, order: Array, columns: int, values: Array,
    mass: Array, radius: int, out: Array,
) -> None:  # fmt: skip
    found, weight = np.empty(len(order) + 1, np.uint32), np.empty(len(order) + _WIDTH, np.float32)
    size = values.shape[1]
    for index in range(len(out)):
        count = _near(points, first, order, columns, centre[index, 0], centre[index, 1], radius, found, weight)
        for column in range(0, max(size, 1), step):
            total, mean = np.float32(0), zeros
            for k in range(count):
                share, at = weight[k] * weight[k] * mass[found[k]], found[k] * size + column
                total, mean = total + share, mean + load(values, at, zeros, values.size - at) * share
            store(out, index * (size + 1) + column, mean * (np.float32(1) / total), size - column)
            out[index, size] = np.sqrt(total) / radius


@kernel
def _rows(
    centre: Array, points: Array, first: Array, order: Array, columns: int, mass: Array, wanted: Array,
    block_first: Array, block_order: Array, out: Array,
) -> None:  # fmt: skip
    found, weight = np.empty(len(order) + 1, np.uint32), np.empty(len(order) + _WIDTH, np.float32)
    profiles, lines = np.empty((_BINS, _DIRECTIONS), np.float32), np.empty((ROW_FEATURES - 1, _LINES), np.float32)
    profile = np.empty(_BINS + 2 * _WIDEST, np.float32)
    for block in range(len(block_first) - 1):
        members = block_order[block_first[block] : block_first[block + 1]]
        if len(members) == 0:
            continue
        y, x = block // columns * ROW_BLOCK_PX + ROW_BLOCK_PX // 2, block % columns * ROW_BLOCK_PX + ROW_BLOCK_PX // 2
        count = _near(points, first, order, columns, y, x, ROW_RADIUS_PX, found, weight)
        for k in range(count):
            weight[k] *= mass[found[k]]
        best, clarity = _row_direction(centre, y, x, found[:count], weight, profiles)
        profile[:] = 0
        for k in range(count):
            dy, dx = np.float32(centre[found[k], 0] - y), np.float32(centre[found[k], 1] - x)
            line = int(dy * _ACROSS[0, best] + dx * _ACROSS[1, best] + np.float32(_BINS // 2))
            profile[_WIDEST + line] += weight[k] if weight[k] >= _LEAST_MASS else 0
        _line_features(profile, lines)
        for member in members:
            dy, dx = np.float32(centre[wanted[member], 0] - y), np.float32(centre[wanted[member], 1] - x)
            line = int(dy * _ACROSS[0, best] + dx * _ACROSS[1, best] + np.float32(_LINES // 2))
            for feature in range(len(lines)):
                out[member, feature] = lines[feature, line]
            out[member, -1] = clarity


@kernel
def _row_direction(centre: Array, y: int, x: int, found: Array, weight: Array, profiles: Array) -> tuple[int, float]:
    """Project the mass along every direction. Along the rows it piles up highest."""
    flat, places, energy = profiles.reshape(-1), np.empty(_DIRECTIONS, np.uint32), np.zeros(_DIRECTIONS, np.float32)
    for place in range(len(flat)):
        flat[place] = 0
    # Under a closed canopy a sample will do.
    for k in range(0, len(found), len(found) // _MOST_VOTERS + 1):
        dy, dx, mass = np.float32(centre[found[k], 0] - y), np.float32(centre[found[k], 1] - x), weight[k]
        if mass >= _LEAST_MASS:
            for direction in range(_DIRECTIONS):
                across = dy * _ACROSS[0, direction] + dx * _ACROSS[1, direction] + np.float32(_BINS // 2)
                places[direction] = np.int32(across) * _DIRECTIONS + direction
            for direction in range(_DIRECTIONS):
                flat[places[direction]] += mass
    for k in range(_BINS - 2):
        for direction in range(_DIRECTIONS):
            pile = profiles[k, direction] + profiles[k + 1, direction] + profiles[k + 2, direction]
            energy[direction] += pile * pile
    best, total = 0, 1e-9
    for direction in range(_DIRECTIONS):
        total += energy[direction]
        best = direction if energy[direction] > energy[best] else best
    return best, energy[best] * _DIRECTIONS / total


@kernel
def _line_features(padded: Array, out: Array) -> None:
    """For each line across the rows: its mass against that of wider bands, and how far away the heaviest line is."""
    for band in range(5):
        total, half_width = out[band], np.float32(1.5 * 2**band)
        total[:] = 0
        for shift in range(1 - int(np.ceil(half_width)), int(np.ceil(half_width))):
            share, source = (1 - abs(shift) / half_width) / half_width, padded[_WIDEST + _FIRST_LINE + shift :]
            for k in range(len(total)):
                total[k] += np.float32(share) * source[k]
    heaviest, away = np.zeros(out.shape[1], np.float32), out[5]
    away[:] = 0
    for shift in range(-13, 14):
        source, share = padded[_WIDEST + _FIRST_LINE + shift - 1 :], np.float32(1 - abs(shift) / 14)
        for k in range(len(away)):
            pile = (source[k] + source[k + 1] + source[k + 1] + source[k + 2]) * share
            away[k] = np.float32(np.sqrt(abs(shift))) if pile > heaviest[k] else away[k]
            heaviest[k] = max(heaviest[k], pile)
    for k in range(len(away)):
        widest = out[4, k] + np.float32(1)
        for band in range(4):
            out[band, k] = np.sqrt(out[band, k] / widest)
        out[4, k] = np.sqrt(np.sqrt(widest))
