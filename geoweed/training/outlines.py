"""What people mean by the shapes that they draw.

A circle round a weed means the weed and not the soil in it, a click means that plant, and a line means the plants
along it. A careful outline is kept as drawn. The bare ground beside any of them is soil.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import rasterio.features
import shapely
from affine import Affine
from scipy import ndimage

from geoweed.classes import ClassInfo
from geoweed.features.colour import GREEN, PLANT_GREEN, SOIL_GREEN
from geoweed.features.filters import grow, smooth
from geoweed.imagery.grid import Window
from geoweed.jit import Array

REACH_PX = 96
"""How far from a click its plant may reach."""
_AIM_PX, _SPOT_PX, _RING_PX, _RIM_PX = 3, 10, 12, 5
_FAINT, _LEAF = 0.22, 0.7
"""Levels from the soil's greenness (0) to the plant's (1). A careful outline runs above the first."""
_GREENER = 1.35
"""A leaf this much greener than the spot clicked may be a neighbour's."""
_SIZES_PX, _EDGES, _EDGES_IN_AREAS = (80, 2000), (0.45, 0.25), (0.5, 0.25)
"""Blur lowers a small plant's peak, and a large one has shaded leaves, so their edges lie at different levels."""
_THIN_LEAF_M, _BLURRED, _HIGHEST_EDGE = 0.003, 0.15, 0.6
"""Coarser pixels spread a plant's green over the soil, so its edge lies higher, by this power of their size."""
_CLEARLY_GREEN = SOIL_GREEN + 0.45 * (PLANT_GREEN - SOIL_GREEN)
_SEEDLING = 0.3 * (PLANT_GREEN - SOIL_GREEN)
_WHOLE_M, _CLOSE_M = 0.3, 0.04
_SPILL = 4
_SOME_LEAVES, _ALL_GROUND = 0.01, 0.9
_BLUR = (1, 1)
_EIGHT = np.ones((3, 3), bool)


def burn(shapes: Array, values: Any, window: Window) -> Array:
    """Shapes in pixel coordinates as a uint8 plane. Clicks and lines get a little width, and small shapes win."""
    shapes = np.where(shapely.get_dimensions(shapes) < 2, shapely.buffer(shapes, _AIM_PX, quad_segs=3), shapes)
    order = np.argsort(-shapely.area(shapes), kind="stable")
    pairs = zip(shapes[order], np.broadcast_to(values, len(shapes))[order], strict=True)
    transform = Affine.translation(window.left, window.top)
    return np.asarray(rasterio.features.rasterize(pairs, window.shape, transform=transform, dtype="uint8"))


def _placed(window: Window, shapes: Array, labels: Array) -> Iterator[tuple[tuple[slice, slice], Array, int, int]]:
    """Large shapes first: the part of a window round each, its pixels there, its dimensions and its label."""
    for index in np.argsort(-shapely.area(shapes), kind="stable"):
        dimensions = shapely.get_dimensions(shapes[index])
        left, top, right, bottom = (int(edge) for edge in shapes[index].bounds)
        margin = 2 * _RING_PX if dimensions == 2 else REACH_PX
        near = Window(top, left, bottom + 1, right + 1).grown(margin).overlap(window)
        if not near.empty and (inside := burn(shapes[[index]], 1, near).view(bool)).any():
            yield near.within(window).slices, inside, dimensions, labels[index]


def largest_weeds(
    drawn: Iterable[tuple[Array, Window, Array, Array]], classes: Sequence[ClassInfo], pixel_m: float
) -> dict[int, float]:
    """The most pixels that a click may mean, by label, from each window's colours, shapes and labels.

    A clicked weed that is far larger than the others of its class has often taken in the crop that it touches.
    """
    weeds, sizes = [label for label, entry in enumerate(classes, 1) if entry.role == "weed"], defaultdict(list)
    for colours, window, shapes, labels in drawn:
        green, clicked = smooth(colours[GREEN], *_BLUR), np.isin(labels, weeds) & (shapely.get_dimensions(shapes) == 0)
        for part, inside, _, label in _placed(window, shapes[clicked], labels[clicked]):
            sizes[label].append(_plant(green[part], inside, 0, pixel_m)[0].sum() / ndimage.label(inside)[1])
    return {label: _SPILL * float(np.median(own)) for label, own in sizes.items()}


def interpret(
    colours: Array,
    window: Window,
    shapes: Array,
    labels: Array,
    classes: Sequence[ClassInfo],
    pixel_m: float,
    largest: Mapping[int, float] = frozendict(),
) -> tuple[Array, Array]:
    """A window's labels from shapes in pixel coordinates, where 1 is the ground. Also which were only inferred.

    A clicked plant with more pixels than the `largest` for its label is cut back to a disc of half as many.
    """
    green = smooth(colours[GREEN], *_BLUR)
    out, (beside, inferred) = np.zeros(window.shape, np.uint8), np.zeros((2, *window.shape), bool)
    for part, inside, dimensions, label in _placed(window, shapes, labels):
        is_area = dimensions == 2
        role, leaves = classes[label - 1].role, green[part] > _CLEARLY_GREEN
        is_plant = role != "soil"
        if role == "protect":  # It may be a plant, drawn as loosely as any other, or a pond.
            ground = _like_ground(colours[(..., *part)], ~inside & ~leaves)
            is_plant = _holds_plant(leaves[inside], ground[inside])
        if is_plant:
            meant, bare = _plant(green[part], inside, dimensions, pixel_m)
            if dimensions == 0 and meant.sum() > largest.get(label, np.inf) * ndimage.label(inside)[1]:
                meant = meant & _grown(inside, max(np.sqrt(largest[label] / 2 / np.pi) - _AIM_PX, 0))
            beside[part] |= bare
            is_exact = np.array_equal(meant, inside)
            inferred[part][meant] = ~(inside & (is_exact or not is_area))[meant]
        else:
            meant = inside if is_area else _grown(inside, max(_SPOT_PX / _coarseness(pixel_m) - _AIM_PX, 0))
            # Stray seedlings in a patch of soil are left out. Where it is mostly green, that was the point.
            if role == "soil":
                meant = meant & (leaves if leaves[inside].mean() > 0.5 else ~_grown(leaves, 2))
            elif ground[meant].mean() < _ALL_GROUND:
                meant = meant & ~ground
            inferred[part][meant] = False
        out[part][meant] = label
    # A pale seedling beside a strong plant is not its soil.
    beside &= (out == 0) & ~leaf_like(colours, _LEAF, 1, 2)
    out[beside] = 1
    return out, inferred | beside


def _like_ground(colours: Array, around: Array) -> Array:
    """The pixels within the range of colours round a shape."""
    if not around.any():
        return around
    blurred = np.stack([smooth(np.ascontiguousarray(plane), *_BLUR) for plane in colours])
    low, high = np.percentile(blurred[:, around], (1, 99), axis=1)[..., None, None]
    return np.asarray(((blurred >= low) & (blurred <= high)).all(axis=0))


def _holds_plant(leaves: Array, ground: Array) -> bool:
    """Whether a shape's pixels are leaves, and otherwise mostly plain ground."""
    return bool(leaves.mean() > 0.5 or (leaves.mean() > _SOME_LEAVES and ground[~leaves].mean() > 0.5))


def leaf_like(colours: Array, share: float, *steps: int) -> Array:
    """As green as a seedling, and over a share of the greenest pixel within the steps, so not just a leaf's blur."""
    contrast = smooth(colours[GREEN], *_BLUR).clip(SOIL_GREEN) - np.uint8(SOIL_GREEN)
    return np.asarray((contrast > _SEEDLING) & (contrast > share * grow(contrast, *steps)))


def _plant(green: Array, inside: Array, dimensions: int, pixel_m: float) -> tuple[Array, Array]:
    """The plant that a shape means, and the bare ground beside it."""
    soil, is_area = min(float(np.percentile(green, 25)), SOIL_GREEN + 16), dimensions == 2
    peak = float(np.percentile(green[inside], 97))
    if is_area:
        # The soil in a loose outline must not lower the peak.
        peak = float(np.percentile(green[inside & (green >= min((soil + peak) / 2, peak))], 97))
    if peak - soil < 12:
        return inside, np.zeros_like(inside)
    level = (green - soil) / (peak - soil)
    cores = ndimage.label(level > 0.5, _EIGHT)[0]
    size = np.bincount(cores.ravel())[cores[inside & (cores > 0)]].max()
    edge = np.interp(np.log(size), np.log(_SIZES_PX), _EDGES_IN_AREAS if is_area else _EDGES)
    leaves = level > min(edge * _coarseness(pixel_m) ** _BLURRED, _HIGHEST_EDGE)
    if is_area and np.median(level[inside & ~ndimage.binary_erosion(inside)]) > _FAINT:
        return inside, (_grown(inside, _RING_PX) & ~leaves) | (_grown(inside, _RIM_PX) & (level < _LEAF))
    patch, count = ndimage.label(leaves, _EIGHT)
    within = np.bincount(patch[inside], minlength=count + 1) * (np.arange(count + 1) > 0)
    if is_area:
        # A neighbour that only pokes into a loose outline is not meant.
        meant = within > 0.5 * np.bincount(patch.ravel())
        meant[np.argmax(within)] = True
        plant = meant[patch] & inside
    else:
        plant = (within > 0)[patch] if dimensions else _body((within > 0)[patch], inside)
        # Where plants run into each other, a click speaks only for what is close to it.
        if (plant & ~_grown(inside, min(_WHOLE_M / pixel_m, REACH_PX - _RING_PX - _AIM_PX))).any():
            plant &= _grown(inside, min(_CLOSE_M / pixel_m, REACH_PX / 2))
        # One crop leaf that is taught as weed spoils much of the crop.
        paler = plant & ~_grown(level > _GREENER, _RIM_PX)
        # If little is left, the click was on the rim or the pale heart of that greener plant.
        if np.count_nonzero(paler & ~inside) > np.count_nonzero(inside):
            plant = paler | (plant & inside)
    return plant, (inside | _grown(plant, _RING_PX)) & ~leaves


def _coarseness(pixel_m: float) -> float:
    return max(pixel_m / _THIN_LEAF_M, 1)


def _body(leaves: Array, aim: Array) -> Array:
    """The leaves aimed at, without any that hang on by a neck under half as thick: those may be another plant's."""
    thickness, near = ndimage.distance_transform_edt(leaves), _grown(aim, _AIM_PX + 1)
    bodies = ndimage.label(thickness > thickness[near].max() / 2, _EIGHT)[0]
    nearest = ndimage.distance_transform_edt(bodies == 0, return_distances=False, return_indices=True)
    return np.asarray(leaves & np.isin(bodies[tuple(nearest)], bodies[near & (bodies > 0)]))


def _grown(mask: Array, radius: float) -> Array:
    return np.asarray(ndimage.distance_transform_edt(~mask) <= radius) if mask.any() else mask
