"""Shapes of different classes on the same ground. Where one is much the smaller, it simply wins."""

import numpy as np
import shapely

from geoweed.errors import warn
from geoweed.jit import Array
from geoweed.training.labels import listed


def contradicted(shapes: Array, labels: Array, features: Array, file: str) -> Array:
    """The shapes of one file that have a twin of another class."""
    wide = _widened(shapes)
    first, second, shared = _rivals(wide, labels, wide, labels)
    same = (first < second) & (shared > 0.9 * np.maximum(shapely.area(wide[first]), shapely.area(wide[second])))
    if same.any():
        pairs = [f"{features[a]} with {features[b]}" for a, b in zip(first[same], second[same], strict=True)]
        warn(f"{file}: left out shapes of different classes on the same ground: {listed(pairs)}")
    return np.isin(np.arange(len(shapes)), [first[same], second[same]])


def corrected(shapes: Array, labels: Array, later: Array, later_labels: Array, plant_px: float) -> Array:
    """The indices of the single plants that a later file calls something else, by a click or by an outline."""
    shapes, later = _widened(shapes), _widened(later)
    first, second, shared = _rivals(shapes, labels, later, later_labels)
    pairs = np.array([shapes[first], later[second]])
    are_plants = (2 * shapely.minimum_bounding_radius(pairs) <= plant_px).all(axis=0)
    return np.asarray(first[are_plants & (shared > shapely.area(pairs).min(axis=0) / 2)])


def _widened(shapes: Array) -> Array:
    return np.where(shapely.get_dimensions(shapes) < 2, shapely.buffer(shapes, 1), shapes)


def _rivals(shapes: Array, labels: Array, others: Array, other_labels: Array) -> tuple[Array, Array, Array]:
    """Pairs of different classes that meet, and the area that they share."""
    first, second = shapely.STRtree(others).query(shapes, "intersects")
    differ = labels[first] != other_labels[second]
    first, second = first[differ], second[differ]
    return first, second, shapely.area(shapely.intersection(shapes[first], others[second]))
