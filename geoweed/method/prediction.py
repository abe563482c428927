"""What any method gives for a window, and how probabilities become classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from geoweed.classes import ROLES, ClassInfo
from geoweed.imagery.grid import Window
from geoweed.jit import Array, kernel

CERTAIN = 250
"""The stored value of a probability of 1."""
NO_PROBABILITY = 255
CANDIDATE, _PLAUSIBLE = 0.04, 0.2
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
    def bare(cls, shape: tuple[int, ...], classes: Sequence[ClassInfo]) -> "Prediction":
        return cls(np.full(shape, classes[0].code, np.uint8), *(np.zeros(shape, np.uint8) for _ in range(3)))

    @classmethod
    def outside(cls, shape: tuple[int, ...]) -> "Prediction":
        nothing = np.zeros(shape, np.uint8)
        return cls(nothing, np.full(shape, NO_PROBABILITY, np.uint8), nothing, nothing)

    @property
    def planes(self) -> tuple[Array, ...]:
        return self.classes, self.weed_probability, self.likeliest_weed, self.doubtful


class Method(Protocol):
    """A way from bands to classes in which no pixel depends on any further than `halo_px` away."""

    halo_px: ClassVar[int]

    def planes(self, bands: Array, valid: Array) -> Array:
        """(n, y, x) uint8, pixel by pixel from the bands. These are what gets resampled."""

    def predict(
        self, planes: Array, valid: Array, core: Window, classes: Sequence[ClassInfo], blur: float
    ) -> Prediction:
        """Planes of the whole window that are right inside `core`. `planes` may be changed.

        `blur` is how far the image was enlarged.
        """

    def check(self, bands: int, classes: int) -> bool:
        """Whether its arrays fit each other. Kernels trust them."""


def decide(probability: Array, classes: Sequence[ClassInfo], at: Array, out: Prediction) -> None:
    """Write (classes, n) probabilities at flat positions. Roles come first, so species do not split the vote."""
    role = np.array([ROLES.index(entry.role) for entry in classes])
    favour = np.array([_FAVOUR[name] for name in ROLES], np.float32)
    code = np.array([entry.code for entry in classes])
    _decide(probability, role, favour, code, at, *(plane.reshape(-1) for plane in out.planes[:3]))


_CROP, _WEED, _LANES = ROLES.index("crop"), ROLES.index("weed"), 512


@kernel
def _decide(
    probability: Array,
    role: Array,
    favour: Array,
    code: Array,
    at: Array,
    codes: Array,
    levels: Array,
    weeds: Array,
) -> None:
    """Class by class over many pixels, with no branch that depends on a pixel."""
    sums, picks = np.empty((5, _LANES), np.float32), np.zeros((3, _LANES), np.int32)
    total, highest, best_total, weed_total, crop_total = sums[0], sums[1], sums[2], sums[3], sums[4]
    likeliest, best, weed = picks[0], picks[1], picks[2]
    for start in range(0, len(at), _LANES):
        count = min(_LANES, len(at) - start)
        sums[:] = 0
        for k in range(len(role)):
            own, own_code, weight = probability[k, start:], np.int32(code[k]), favour[role[k]]
            for i in range(count):
                total[i] += own[i]
                likeliest[i] = own_code if own[i] >= highest[i] else likeliest[i]
                highest[i] = max(highest[i], own[i])
            if k + 1 == len(role) or role[k + 1] != role[k]:
                for i in range(count):
                    best[i] = likeliest[i] if total[i] * weight > best_total[i] else best[i]
                    best_total[i] = max(best_total[i], total[i] * weight)
                    if role[k] == _CROP:
                        crop_total[i] = total[i]
                    if role[k] == _WEED:
                        weed_total[i], weed[i] = total[i], likeliest[i]
                sums[:2] = 0
        for i in range(count):
            place, level = np.uint64(at[start + i]), np.int32(weed_total[i] * np.float32(CERTAIN) + np.float32(0.5))
            codes[place] = best[i]
            # Most pages of these planes are never touched, and so cost nothing.
            if level:
                levels[place] = level
                weeds[place] = weed[i] * (weed_total[i] >= max(CANDIDATE, min(crop_total[i], _PLAUSIBLE)))
