"""What the vegetation SVM sees of a pixel: its colours at several scales, and its texture.

None of it depends on the direction of north.
"""

from geoweed.features.colour import BRIGHT, GREEN
from geoweed.features.filters import difference, gather, grow, shrink, smooth
from geoweed.jit import Array

REACH_PX = 16


def pixel_features(colours: Array, at: Array, spare_rows: int = 0) -> Array:
    """(features + spare_rows, n) uint8 at flat positions, from colour planes."""
    green = _scales(colours[GREEN], 1, 2, 4, 8)
    bright = _scales(colours[BRIGHT], 1, 2, 4, 8)
    greenest = grow(green[1], 1, 2)
    planes = [
        *green,
        *bright,
        greenest,
        grow(greenest, 4),
        shrink(green[1], 2),
        smooth(difference(bright[0], bright[1], 8), 1, 2),
        smooth(difference(green[1], green[2], 8), 1, 2),
        smooth(difference(bright[1], bright[2], 8), 1),
        smooth(difference(green[2], green[3], 8), 2, 4),
        shrink(bright[1], 2),
        grow(bright[1], 2),
        # A closing: an outline takes in the gaps between leaves.
        smooth(shrink(grow(greenest, 2), 1, 2, 2), 1),
    ]
    for hue in colours[BRIGHT + 1 :]:
        planes += _scales(hue, 1, 2)[1:]
    return gather(planes, at, spare_rows)


def feature_count(bands: int) -> int:
    return 20 + 2 * (bands - 2)


def _scales(plane: Array, *steps: int) -> list[Array]:
    planes = [plane]
    for step in steps:
        planes.append(smooth(planes[-1], step))
    return planes
