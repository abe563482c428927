"""The four Markov relaxations that Rouquet & Bonton (1997) compare, all by iterated conditional modes (ICM).

A site's energy is its squared distance from its label's features, in units of the image's noise, plus a weight
times the share of its neighbours that have another label.
"""

import numpy as np

from geoweed.errors import GeoweedError
from geoweed.features import cooccurrence
from geoweed.features.photo import check_picture
from geoweed.features.regions import region_texture
from geoweed.features.texture import with_mask
from geoweed.jit import Array, kernel
from geoweed.segment.graph import Graph
from geoweed.segment.runs import components, count_of
from geoweed.segment.split import Regions, best_neighbours, diagonal_classes, split
from geoweed.settings import check_choice

METHODS = ("graph", "two-scale", "pixel", "multiscale")
_MOST_SWEEPS = 30
_PIXEL_WEIGHT = 12.0
_TEXTURE_SCALE, _WIDEST_CLASS = 3.0, 2.5
_TEXTURE = np.array([cooccurrence.FEATURES.index(name) for name in ("asm", "homogeneity")])


def noise_of(grey: Array, valid: Array) -> float:
    """The spread of grey within a region, from differences between neighbours. Edges are too few to sway it."""
    gaps = np.abs(np.diff(grey.astype(np.int16)))[valid[:, 1:] & valid[:, :-1]]
    return max(float(np.percentile(gaps, 68) / np.sqrt(2)), 2.0) if len(gaps) else 2.0


def segment_array(
    grey: Array, method: str = "graph", valid: Array | None = None, noise: float | None = None, smoothness: float = 1.0
) -> Array:
    """int32 regions from 1 for a (y, x) uint8 picture, with 0 where it is not valid."""
    check_choice("method", method, METHODS)
    check_picture(grey, ())
    grey, valid = with_mask(grey, valid)
    if not valid.any():
        return np.zeros(grey.shape, np.int32)
    scaled = grey / np.float32(noise or noise_of(grey, valid))
    if method in ("graph", "two-scale"):
        regions = split(grey, valid)
        features = np.column_stack(
            [
                regions.sums(scaled) / regions.area,
                _TEXTURE_SCALE * region_texture(regions.runs, regions.region, grey, _TEXTURE),
            ]
        )
        labels = regions.merged(_relax_graph(regions.graph, features, regions.area, smoothness)).plane()
        sides: tuple[int, ...] = (1,) if method == "two-scale" else ()
    else:
        labels = _narrowed(diagonal_classes(grey, valid, max(grey.shape)), scaled)
        sides = (1,) if method == "pixel" else (4, 2, 1)
    if sides:
        labels = _relax_pixels(scaled, labels, sides, smoothness * _PIXEL_WEIGHT)
    return Regions.of(labels).plane()


def _narrowed(labels: Array, values: Array) -> Array:
    """Halve each class that is much wider than the noise. A real field's diagonal often has one peak for all."""
    while True:
        count = np.bincount(labels.ravel()).clip(1)
        mean, square = (np.bincount(labels.ravel(), power.ravel()) / count for power in (values, values**2))
        is_wide = (square - mean**2 > _WIDEST_CLASS**2) & (np.arange(len(count)) > 0)
        if not is_wide.any():
            return labels
        number = np.arange(len(count)) + np.cumsum(is_wide) - is_wide
        labels = (number[labels] + (is_wide[labels] & (values > mean[labels]))).astype(np.int32)


def _label_means(features: Array, area: Array, label: Array) -> Array:
    return (
        np.column_stack([np.bincount(label, column * area) for column in features.T])
        / np.bincount(label, area).clip(1e-9)[:, None]
    )


def _relax_graph(graph: Graph, features: Array, area: Array, smoothness: float) -> Array:
    """The weight starts low and rises as the energy falls, so the surest merges come first."""
    label, owner = np.arange(len(area), dtype=np.int32), graph.owner
    for _ in range(_MOST_SWEEPS):
        energy = np.mean(label[owner] != label[graph.neighbour]) if len(owner) else 0
        weight = smoothness * (0.25 + 1.25 * (1 - energy))
        moved = _sweep_graph(graph.first, graph.neighbour, features, _label_means(features, area, label), weight, label)
        # Moving one region at a time never dissolves the border between two labels that have become alike.
        label = np.unique(label, return_inverse=True)[1].astype(np.int32)
        means, between = _label_means(features, area, label), graph.merged(label)
        gaps = ((means[between.owner] - means[between.neighbour]) ** 2).sum(axis=1)
        best = best_neighbours(between, np.where(gaps < weight, gaps, np.inf))
        group = components(len(best), np.column_stack([np.arange(len(best)), best]))
        label = group[label]
        if not moved and count_of(group) == len(best):
            break
    return label


@kernel
def _sweep_graph(first: Array, neighbour: Array, features: Array, means: Array, weight: float, label: Array) -> int:
    moved, votes = 0, np.zeros(len(means))
    for region in range(len(label)):
        near = neighbour[first[region] : first[region + 1]]
        for other in near:
            votes[label[other]] += 1 / len(near)
        best, lowest = label[region], 1e30
        for k in range(-1, len(near)):
            candidate = label[region if k < 0 else near[k]]
            energy = -weight * votes[candidate]
            for axis in range(features.shape[1]):
                energy += (features[region, axis] - means[candidate, axis]) ** 2
            if energy < lowest:
                best, lowest = candidate, energy
        for other in near:
            votes[label[other]] = 0
        moved += best != label[region]
        label[region] = best
    return moved


def _relax_pixels(values: Array, labels: Array, sides: tuple[int, ...], weight: float) -> Array:
    """With several `sides`, labels are first held constant on blocks, as in Heitz's multiscale scheme."""
    inside = labels > 0
    for side in sides:
        means = _label_means(values.reshape(-1, 1), inside.ravel(), labels.ravel())[:, 0]
        starts = [np.arange(0, length, side) for length in values.shape]
        sums, counts = (
            np.add.reduceat(np.add.reduceat(plane * inside, starts[0], 0), starts[1], 1)
            for plane in (values, np.float32(1))
        )
        blocks = np.maximum.reduceat(np.maximum.reduceat(labels, starts[0], 0), starts[1], 1)
        block_values = sums / counts.clip(1)
        if side == sides[0] > 1:
            used = np.unique(labels[inside])
            blocks = np.where(
                blocks > 0, used[np.searchsorted((means[used][1:] + means[used][:-1]) / 2, block_values)], 0
            ).astype(np.int32)
        for _ in range(_MOST_SWEEPS):
            # A block's data grows with its area, and its border only with its side.
            if _sweep_pixels(block_values, means, weight / side, blocks) <= blocks.size // 5000:
                break
        labels = blocks.repeat(side, 0).repeat(side, 1)[: len(values), : values.shape[1]] * inside
    return labels


@kernel
def _sweep_pixels(values: Array, means: Array, weight: float, labels: Array) -> int:
    height, width = labels.shape
    moved, near = 0, np.empty(9, np.int32)
    for y in range(height):
        for x in range(width):
            own, differ = labels[y, x], False
            for k in range(9):
                near[k] = labels[min(max(y + k // 3 - 1, 0), height - 1), min(max(x + k % 3 - 1, 0), width - 1)]
                differ |= near[k] != own
            if own == 0 or not differ:
                continue
            best, lowest = own, 1e30
            for candidate in near:
                agreeing = 0
                for k in range(9):
                    agreeing += k != 4 and near[k] == candidate
                energy = (values[y, x] - means[candidate]) ** 2 - weight * agreeing / 8
                if candidate and energy < lowest:
                    best, lowest = candidate, energy
            moved += best != own
            labels[y, x] = best
    return moved


def vinet(first: Array, second: Array) -> float:
    """Vinet's distance between two segmentations: the percent of pixels left once regions are paired by overlap."""
    if np.shape(first) != np.shape(second):
        raise GeoweedError(f"the segmentations differ in shape: {np.shape(first)} and {np.shape(second)}")
    a, b = (np.unique(labels, return_inverse=True)[1].ravel().astype(np.int64) for labels in (first, second))
    keys, overlap = np.unique(a << 32 | b, return_counts=True)
    taken_a, taken_b, matched = set(), set(), 0
    for index in np.argsort(-overlap, kind="stable"):
        one, other = divmod(int(keys[index]), 1 << 32)
        if one not in taken_a and other not in taken_b:
            taken_a.add(one)
            taken_b.add(other)
            matched += int(overlap[index])
    return 100 * (1 - matched / len(a))
