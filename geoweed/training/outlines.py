"""What people mean by the shapes that they draw.

A circle round a weed means the weed and not the soil in it, a click means that plant, and a line means the plants
along it. A careful outline is kept as drawn. The bare ground beside any of them is soil.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import rasterio.features
import shapely
from affine import Affine
from scipy import ndimage

from geoweed.classes import ClassInfo
from geoweed.features.colour import GREEN, PLANT_GREEN, SOIL_GREEN
from geoweed.features.filters import smooth
from geoweed.imagery.grid import Window
from geoweed.jit import Array

REACH_PX = 64
"""How far from a click its plant may reach."""
_AIM_PX, _SPOT_PX, _RING_PX = 4, 10, 8
_EDGE = 0.3
"""A plant ends this far up from the greenness of the soil to its own."""
_CLEARLY_GREEN = SOIL_GREEN + 0.45 * (PLANT_GREEN - SOIL_GREEN)
_CAREFUL = 0.8
_BLUR = (1, 2)
_GROW = 0
_EIGHT = np.ones((3, 3), bool)


def burn(shapes: Array, values: Any, window: Window) -> Array:
    """Shapes in pixel coordinates as a uint8 plane. Clicks and lines get a little width, and small shapes win."""
    shapes = np.where(shapely.get_dimensions(shapes) < 2, shapely.buffer(shapes, _AIM_PX, quad_segs=3), shapes)
    order = np.argsort(-shapely.area(shapes), kind="stable")
    pairs = zip(shapes[order], np.broadcast_to(values, len(shapes))[order], strict=True)
    transform = Affine.translation(window.left, window.top)
    return np.asarray(rasterio.features.rasterize(pairs, window.shape, transform=transform, dtype="uint8"))


def interpret(colours: Array, window: Window, shapes: Array, labels: Array, classes: Sequence[ClassInfo]) -> Array:
    """A plane of labels for a window, from shapes in pixel coordinates. Label 1 is the ground."""
    green = smooth(colours[GREEN], *_BLUR)
    out, beside = np.zeros(window.shape, np.uint8), np.zeros(window.shape, bool)
    for index in np.argsort(-shapely.area(shapes), kind="stable"):
        shape, label = shapes[index], labels[index]
        is_area = shapely.get_dimensions(shape) == 2
        left, top, right, bottom = (int(edge) for edge in shape.bounds)
        near = Window(top, left, bottom + 1, right + 1).grown(2 * _RING_PX if is_area else REACH_PX).overlap(window)
        if near.empty:
            continue
        part = near.within(window).slices
        inside = burn(np.array([shape]), 1, near).view(bool)
        if not inside.any():
            continue
        if classes[label - 1].role in ("crop", "weed"):
            meant, bare = _plant(green[part], inside, is_area)
            beside[part] |= bare
        else:
            meant = inside if is_area else _grown(inside, _SPOT_PX - _AIM_PX)
            leaves = green[part] > _CLEARLY_GREEN
            # Stray seedlings in a patch of soil are left out. Where it is mostly green, that was the point.
            if label == 1:
                meant = meant & (leaves if leaves[inside].mean() > 0.5 else ~_grown(leaves, 2))
        out[part][meant] = label
    out[beside & (out == 0)] = 1
    return out


def _plant(green: Array, inside: Array, is_area: bool) -> tuple[Array, Array]:
    """The plant that a shape means, and the bare ground beside it."""
    soil = min(float(np.percentile(green, 25)), SOIL_GREEN + 16)
    peak = float(np.percentile(green[inside], 97))
    if peak - soil < 12:
        return inside, np.zeros_like(inside)
    leaves = green > soil + max(_EDGE * (peak - soil), 8)
    if _GROW:
        leaves = _grown(leaves, _GROW)
    patch, count = ndimage.label(leaves, _EIGHT)
    within = np.bincount(patch[inside], minlength=count + 1) * (np.arange(count + 1) > 0)
    if not is_area:
        plant = (within > 0)[patch] & _grown(inside, REACH_PX - _RING_PX - _AIM_PX)
        return plant, _grown(plant, _RING_PX) & ~leaves
    if _grown(leaves, 2)[inside].mean() >= _CAREFUL and leaves[_grown(inside, 1) & ~inside].mean() > 0.02:
        touched = _grown(inside, _RING_PX)
        return inside, touched & ~((green > (soil + peak) / 2) | (leaves & (within == 0)[patch]))
    # A neighbour that only pokes into a loose outline is not meant.
    mostly_inside = within > 0.5 * np.bincount(patch.ravel())
    mostly_inside[np.argmax(within)] = True
    plant = mostly_inside[patch] & inside
    return plant, (inside | _grown(plant, _RING_PX)) & ~leaves


def _grown(mask: Array, radius: int) -> Array:
    return np.asarray(ndimage.distance_transform_edt(~mask) <= radius) if mask.any() else mask
