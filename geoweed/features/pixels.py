"""What the vegetation SVM sees of a pixel: its colours at several scales, and its texture.

None of it depends on the direction of north.
"""

from functools import cache

from geoweed.features.colour import BRIGHT, GREEN
from geoweed.features.filters import Bank, Filter

REACH_PX = 16
UNBLURRED = 0, 5
"""Which features are the greenness and the brightness themselves."""


def feature_count(bands: int) -> int:
    return len(_looks(bands))


@cache
def pixel_bank(bands: int) -> Bank:
    """Over colour planes: the features, then the four neighbours in greenness and in brightness."""
    return Bank([*_looks(bands), *Filter(GREEN).ring(1)[:4], *Filter(BRIGHT).ring(1)[:4]])


def _looks(bands: int) -> list[Filter]:
    green, bright = _scales(GREEN, 1, 2, 4, 8), _scales(BRIGHT, 1, 2, 4, 8)
    greenest = green[1].grow(1, 2)
    return [
        *green,
        *bright,
        greenest,
        greenest.grow(4),
        green[1].shrink(2),
        bright[0].detail(1).smooth(1, 2),
        green[1].detail(2).smooth(1, 2),
        bright[1].detail(2).smooth(1),
        green[2].detail(4).smooth(2, 4),
        bright[1].shrink(2),
        bright[1].grow(2),
        # A closing: an outline takes in the gaps between leaves.
        greenest.grow(2).shrink(1, 2, 2).smooth(1),
        *(scale for hue in range(BRIGHT + 1, bands) for scale in _scales(hue, 1, 2)[1:]),
    ]


def _scales(plane: int, *steps: int) -> list[Filter]:
    return [Filter(plane).smooth(*steps[:count]) for count in range(len(steps) + 1)]
