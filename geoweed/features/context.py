"""What surrounds a region: the vegetation near it, and the crop row that it may stand in."""

from dataclasses import dataclass

import numpy as np

from geoweed.jit import Array, kernel
from geoweed.segment.runs import grouped

_BUCKET_PX = 32
ROW_BLOCK_PX, ROW_RADIUS_PX = 64, 176
ROW_REACH_PX = ROW_BLOCK_PX // 2 + ROW_RADIUS_PX
_BIN_PX, _DIRECTIONS = 4, 90
_BINS = 2 * ROW_RADIUS_PX // _BIN_PX + 2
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
    columns: int

    @classmethod
    def of(cls, centre: Array, shape: tuple[int, ...]) -> "Places":
        rows, columns = (side // _BUCKET_PX + 1 for side in shape)
        bucket = centre[:, 0] // _BUCKET_PX * columns + centre[:, 1] // _BUCKET_PX
        return cls(centre, *grouped(bucket, rows * columns), columns)

    def means(self, values: Array, mass: Array, radius_px: int, wanted: Array) -> Array:
        """For the wanted regions: the means of (regions, n) values within a radius, then the vegetation's cover."""
        out = np.zeros((len(wanted), values.shape[1] + 1), np.float32)
        _means(self.centre, self.first, self.order, self.columns, values, mass, radius_px, wanted, out)
        return out

    def rows(self, mass: Array, wanted: Array) -> Array:
        """(wanted, ROW_FEATURES): how the `mass` lines up through each region, in the local row direction."""
        block = self.centre[wanted] // ROW_BLOCK_PX
        block_first, block_order = grouped(block[:, 0] * self.columns + block[:, 1], 0)
        out = np.zeros((len(wanted), ROW_FEATURES), np.float32)
        _rows(self.centre, self.first, self.order, self.columns, mass, wanted, block_first, block_order, out)
        return out


@kernel
def _near(
    centre: Array, first: Array, order: Array, columns: int, y: int, x: int, radius: int, found: Array, weight: Array
) -> int:
    """List the regions within a radius of a point, with weights that fall to zero there."""
    count = 0
    left, right = max(x - radius, 0) // _BUCKET_PX, min((x + radius) // _BUCKET_PX + 1, columns)
    for row in range(max(y - radius, 0) // _BUCKET_PX, min((y + radius) // _BUCKET_PX + 1, len(first) // columns)):
        for place in range(first[row * columns + left], first[min(row * columns + right, len(first) - 1)]):
            other = np.uint64(order[np.uint64(place)])
            inside = radius * radius - (centre[other, 0] - y) ** 2 - (centre[other, 1] - x) ** 2
            found[count], weight[count] = other, np.float32(inside) * np.float32(1 / (radius * radius))
            count += inside > 0
    return count


@kernel
def _means(
    centre: Array, first: Array, order: Array, columns: int, values: Array, mass: Array, radius: int,
    wanted: Array, out: Array,
) -> None:  # fmt: skip
    found, weight = np.empty(len(centre) + 1, np.uint32), np.empty(len(centre) + 1, np.float32)
    for index, region in enumerate(wanted):
        count = _near(centre, first, order, columns, centre[region, 0], centre[region, 1], radius, found, weight)
        total, mean = np.float32(0), out[index]
        for k in range(count):
            share, other = weight[k] * weight[k] * mass[found[k]], values[found[k]]
            total += share
            for column in range(len(other)):
                mean[column] += share * other[column]
        for column in range(values.shape[1]):
            mean[column] /= total
        mean[-1] = np.sqrt(total) / radius


@kernel
def _rows(
    centre: Array, first: Array, order: Array, columns: int, mass: Array, wanted: Array,
    block_first: Array, block_order: Array, out: Array,
) -> None:  # fmt: skip
    found, weight = np.empty(len(centre) + 1, np.uint32), np.empty(len(centre) + 1, np.float32)
    profiles = np.empty((_DIRECTIONS, _BINS), np.float32)
    for block in range(len(block_first) - 1):
        members = block_order[block_first[block] : block_first[block + 1]]
        if len(members) == 0:
            continue
        y, x = block // columns * ROW_BLOCK_PX + ROW_BLOCK_PX // 2, block % columns * ROW_BLOCK_PX + ROW_BLOCK_PX // 2
        count = _near(centre, first, order, columns, y, x, ROW_RADIUS_PX, found, weight)
        for k in range(count):
            weight[k] *= mass[found[k]]
        best, clarity = _row_direction(centre, y, x, found[:count], weight, profiles)
        for member in members:
            dy, dx = np.float32(centre[wanted[member], 0] - y), np.float32(centre[wanted[member], 1] - x)
            _read_profile(profiles[best], dy * _ACROSS[0, best] + dx * _ACROSS[1, best] + _BINS // 2, out[member])
            out[member, -1] = clarity


@kernel
def _row_direction(centre: Array, y: int, x: int, found: Array, weight: Array, profiles: Array) -> tuple[int, float]:
    """Project the mass along every direction. Along the rows it piles up highest."""
    profiles[:] = 0
    bins = np.empty(_DIRECTIONS, np.uint32)
    flat = profiles.reshape(-1)
    for k in range(len(found)):
        dy, dx = np.float32(centre[found[k], 0] - y), np.float32(centre[found[k], 1] - x)
        for direction in range(_DIRECTIONS):
            across = dy * _ACROSS[0, direction] + dx * _ACROSS[1, direction] + np.float32(_BINS // 2)
            bins[direction] = np.int32(across) + direction * _BINS
        for direction in range(_DIRECTIONS):
            flat[bins[direction]] += weight[k]
    best, highest, total = 0, 0.0, 1e-9
    for direction in range(_DIRECTIONS):
        energy = np.float32(0)
        for k in range(_BINS - 2):
            pile = profiles[direction, k] + profiles[direction, k + 1] + profiles[direction, k + 2]
            energy += pile * pile
        total += energy
        if energy > highest:
            best, highest = direction, energy
    return best, highest * _DIRECTIONS / total


@kernel
def _read_profile(profile: Array, position: float, out: Array) -> None:
    """The mass on the region's own line against that of wider bands, and how far away the heaviest line is."""
    bands = np.zeros(5, np.float32)
    heaviest, away = np.float32(0), 0.0
    for k in range(1, _BINS - 1):
        gap = abs(k + 0.5 - position)
        for band in range(5):
            half_width = 1.5 * 2**band
            bands[band] += profile[k] * max(0.0, 1 - gap / half_width) / half_width
        pile = (profile[k - 1] + 2 * profile[k] + profile[k + 1]) * max(0.0, 1 - gap / 14)
        if pile > heaviest:
            heaviest, away = pile, gap
    for band in range(4):
        out[band] = np.sqrt(bands[band] / (bands[4] + 1))
    out[4], out[5] = np.log(bands[4] + 1), np.sqrt(away)
