"""What any method gives for a window, and how probabilities become classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from geoweed.classes import ROLES, ClassInfo
from geoweed.imagery.grid import Window
from geoweed.jit import Array, kernel
from geoweed.segment.pixels import Pixels
from geoweed.simd import load, maximum, minimum, splat, store, truncated, where

CERTAIN = 250
"""The stored value of a probability of 1."""
NO_PROBABILITY = 255
CANDIDATE, _PLAUSIBLE = 0.04, 0.1
"""A pixel is part of a plant in `plants.gpkg` from the first probability on, whatever its class.

Below the second it must also be likelier weed than crop, as every crop plant has a rim that might be weed.
"""

ALIGN_PX = 64
"""Every grid inside a method divides this, and every window starts on a multiple of it."""

_FAVOUR = {"soil": 1.0, "crop": 1.15, "weed": 2.6, "protect": 2.6}
"""Taking the likeliest class under-maps rare ones, and a missed weed costs more than a false one."""


@dataclass(frozen=True)
class Prediction:
    """(y, x) uint8 planes."""

    classes: Array
    weed_probability: Array
    likeliest_weed: Array
    """The code of the likeliest weed class where the pixel may be a weed, and 0 elsewhere."""
    doubtful: Array

    @classmethod
    def bare(cls, shape: tuple[int, ...], classes: Sequence[ClassInfo]) -> Prediction:
        return cls(np.full(shape, classes[0].code, np.uint8), *(np.zeros(shape, np.uint8) for _ in range(3)))

    @classmethod
    def outside(cls, shape: tuple[int, ...]) -> Prediction:
        nothing = np.zeros(shape, np.uint8)
        return cls(nothing, np.full(shape, NO_PROBABILITY, np.uint8), nothing, nothing)

    @property
    def planes(self) -> tuple[Array, ...]:
        return self.classes, self.weed_probability, self.likeliest_weed, self.doubtful

    def put(self, pixels: Pixels, probability: Array, classes: Sequence[ClassInfo]) -> None:
        """Decide pixels from their (classes, n) probabilities."""
        for plane, values in zip(self.planes, decide(probability, classes), strict=False):
            pixels.put(plane, values)

    def cut(self, window: Window) -> Prediction:
        return Prediction(*(np.ascontiguousarray(plane[window.slices]) for plane in self.planes))


class Method(Protocol):
    """A way from bands to classes in which no pixel depends on any further than `halo_px` away."""

    halo_px: ClassVar[int]

    def planes(self, bands: Array, valid: Array) -> Array:
        """(n, y, x) uint8, pixel by pixel from the bands. These are what gets resampled."""

    def predict(
        self, planes: Array, valid: Array, core: Window, classes: Sequence[ClassInfo], blur: float
    ) -> Prediction:
        """The result for `core`, which is a window of the planes. `planes` may be changed.

        `blur` is how far the image was enlarged.
        """

    def check(self, bands: int, classes: int) -> bool:
        """Whether its arrays fit each other. Kernels trust them."""


def decide(probability: Array, classes: Sequence[ClassInfo]) -> Array:
    """The first three of a prediction's planes, as (3, n). Roles come first, so species do not split the vote."""
    role = np.array([ROLES.index(entry.role) for entry in classes])
    favour = np.array([_FAVOUR[entry.role] for entry in classes], np.float32)
    code, out = np.array([entry.code for entry in classes], np.float32), np.empty((3, probability.shape[1]), np.uint8)
    _decide(np.ascontiguousarray(probability, np.float32), role, favour, code, out)
    return out


_CROP, _WEED, _WIDTH = ROLES.index("crop"), ROLES.index("weed"), 16


@kernel
def _decide(probability: Array, role: Array, favour: Array, code: Array, out: Array) -> None:
    count, zero = probability.shape[1], splat(np.float32(0), _WIDTH)
    for at in range(0, count, _WIDTH):
        total = highest = likeliest = best_total = best = weed_total = weed = crop_total = zero
        for k in range(len(role)):
            own = load(probability, k * count + at, _WIDTH, count - at)
            likeliest = where(highest > own, likeliest, code[k])
            total, highest = total + own, maximum(highest, own)
            if k + 1 == len(role) or role[k + 1] != role[k]:
                best = where(total * favour[k] > best_total, likeliest, best)
                best_total = maximum(best_total, total * favour[k])
                if role[k] == _CROP:
                    crop_total = total
                if role[k] == _WEED:
                    weed_total, weed = total, likeliest
                total = highest = zero
        bar = maximum(minimum(crop_total, _PLAUSIBLE), CANDIDATE)
        store(out, at, truncated(best), count - at)
        store(out, count + at, truncated(weed_total * CERTAIN + 0.5), count - at)
        store(out, 2 * count + at, truncated(where(bar > weed_total, zero, weed)), count - at)
