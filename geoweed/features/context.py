"""What surrounds a region: the vegetation near it, and the crop row that it may stand in."""

from dataclasses import dataclass

import numpy as np

from geoweed.jit import Array, kernel
from geoweed.segment.runs import grouped
from geoweed.simd import bits, element, lane, load, maximum, splat, store

_BUCKET_PX, _WIDTH, _TOGETHER = 32, 16, 8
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
        centre, given = self.centre[wanted], (self.points, self.first, self.order, self.columns)
        buckets = self._squares(centre, _BUCKET_PX)
        _means(centre, *buckets, *given, np.ascontiguousarray(values), mass, radius_px, out)
        return out

    def rows(self, mass: Array, wanted: Array) -> Array:
        """(wanted, ROW_FEATURES): how the `mass` lines up through each region, in the local row direction."""
        blocks = self._squares(self.centre[wanted], ROW_BLOCK_PX)
        out = np.zeros((len(wanted), ROW_FEATURES), np.float32)
        _rows(self.centre, self.points, self.first, self.order, self.columns, mass, wanted, *blocks, out)
        return out

    def by_block(self, wanted: Array) -> Array:
        """In the order in which parts of them cost least, as neighbours share their work."""
        return np.asarray(wanted[self._squares(self.centre[wanted], ROW_BLOCK_PX)[1]])

    def _squares(self, centre: Array, side: int) -> tuple[Array, Array]:
        return grouped(centre[:, 0] // side * self.columns + centre[:, 1] // side, 0)


@kernel
def _buckets(first: Array, columns: int, top: int, left: int, bottom: int, right: int) -> tuple[range, int]:
    """The buckets that a box touches: the first of each row, and how many there are to a row."""
    left, right = max(left, 0) // _BUCKET_PX, min(right // _BUCKET_PX + 1, columns)
    top, bottom = max(top, 0) // _BUCKET_PX, min(bottom // _BUCKET_PX + 1, (len(first) - 1) // columns)
    return range(top * columns + left, bottom * columns + left, columns), right - left


@kernel
def _near(
    points: Array, first: Array, order: Array, columns: int, y: int, x: int, radius: int, found: Array, weight: Array
) -> int:
    """List the regions within a radius of a point, with weights that fall to zero there."""
    count, size = 0, points.shape[1]
    buckets, across = _buckets(first, columns, y - radius, x - radius, y + radius, x + radius)
    for bucket in buckets:
        start, stop = first[bucket], first[bucket + across]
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
    centre: Array, bucket_first: Array, bucket_order: Array, points: Array, first: Array, order: Array, columns: int,
    values: Array, mass: Array, radius: int, out: Array,
) -> None:  # fmt: skip
    """A few regions of a bucket at a time, since they have most of their surroundings in common."""
    found, shares = np.empty(len(order) + 1, np.int64), np.empty((len(order) + 1, _TOGETHER), np.float32)
    own, size = np.empty((2, _TOGETHER), np.float32), values.shape[1]
    for bucket in range(len(bucket_first) - 1):
        for start in range(bucket_first[bucket], bucket_first[bucket + 1], _TOGETHER):
            members = bucket_order[start : min(start + _TOGETHER, bucket_first[bucket + 1])]
            for k in range(_TOGETHER):
                member = members[min(k, len(members) - 1)]
                own[0, k], own[1, k] = centre[member, 0], centre[member, 1]
            count, totals = _shares(points, first, order, columns, own, mass, radius, found, shares)
            for half in range(0, len(members), 4):
                for column in range(0, size, _WIDTH):
                    sums = _four_sums(values, column, found, count, shares, half)
                    for k in range(half, min(half + 4, len(members))):
                        mean = sums[k - half] * (np.float32(1) / lane(totals, k))
                        store(out, members[k] * (size + 1) + column, mean, size - column)
            for k in range(len(members)):
                out[members[k], size] = np.sqrt(lane(totals, k)) / radius


@kernel
def _shares(
    points: Array, first: Array, order: Array, columns: int, own: Array, mass: Array, radius: int, found: Array,
    shares: Array,
) -> tuple[int, Array]:  # fmt: skip
    """List the regions near any of some centres, with their share in each one's mean. Returns how many, and totals."""
    y, x = load(own, 0, _TOGETHER, _TOGETHER), load(own, _TOGETHER, _TOGETHER, _TOGETHER)
    top, left, bottom, right = int(own[0].min()), int(own[1].min()), int(own[0].max()), int(own[1].max())
    count, totals = 0, splat(np.float32(0), _TOGETHER)
    buckets, across = _buckets(first, columns, top - radius, left - radius, bottom + radius, right + radius)
    for bucket in buckets:
        for at in range(first[bucket], first[bucket + across]):
            dy, dx, region = y - element(points, at), x - element(points, points.shape[1] + at), element(order, at)
            weight = maximum((dy * dy + dx * dx - radius * radius) * (-1 / (radius * radius)), 0)
            share = weight * weight * element(mass, region)
            store(shares, count * _TOGETHER, share, _TOGETHER)
            found[np.uint64(count)], totals = region, totals + share
            count += bits(weight > 0) != 0
    return count, totals


@kernel
def _four_sums(values: Array, column: int, found: Array, count: int, shares: Array, first: int) -> tuple[Array, ...]:
    a = b = c = d = splat(np.float32(0), _WIDTH)
    for k in range(count):
        place, at = element(found, k) * values.shape[1] + column, k * _TOGETHER + first
        x = load(values, place, _WIDTH, values.size - place)
        a, b = a + x * element(shares, at), b + x * element(shares, at + 1)
        c, d = c + x * element(shares, at + 2), d + x * element(shares, at + 3)
    return a, b, c, d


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
