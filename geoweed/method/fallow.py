"""Green on brown: where there is no crop, every plant is a weed, and no labels are needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.features.colour import BLOCK_PX, GREEN, SOIL_GREEN, Palette, local_means
from geoweed.features.filters import smooth
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.method.prediction import Prediction
from geoweed.segment.pixels import STRIP_PX, Pixels

LEAF_CONTRAST = 24
"""A pixel this much greener than the soil round it is as likely a plant as not."""
_SOFTNESS, _SOIL_BLOCKS = 3.0, 3
_CHANCE = (1 / (1 + np.exp((LEAF_CONTRAST - np.arange(256)) / _SOFTNESS))).astype(np.float32)


@dataclass(frozen=True)
class Fallow:
    palette: Palette
    greenest_soil: int = SOIL_GREEN
    """Where the mosaic has two soils, the palette starts from the redder."""

    halo_px: ClassVar[int] = (_SOIL_BLOCKS + 2) * BLOCK_PX

    def planes(self, bands: Array, valid: Array) -> Array:
        return self.palette.colours(bands, valid)[GREEN : GREEN + 1].copy()

    def predict(
        self, planes: Array, valid: Array, core: Window, classes: Sequence[ClassInfo], blur: float
    ) -> Prediction:
        green = smooth(planes[GREEN], 1, 1)
        bare = valid & (green < self.greenest_soil + LEAF_CONTRAST)
        soil = local_means([green], lambda strip: bare[strip.slices], np.array([SOIL_GREEN]), (_SOIL_BLOCKS,))
        out = Prediction.bare(core.shape, classes)
        for strip in core.strips(STRIP_PX):
            greener = green[strip.slices] > SOIL_GREEN + LEAF_CONTRAST // 2
            pixels = Pixels.of(greener & valid[strip.slices], strip.top, strip.left)
            pixels.take_blocks(soil, BLOCK_PX, ground := np.empty((1, len(pixels)), np.uint8))
            chance = _CHANCE[np.maximum(pixels.take(green), ground[0]) - ground[0]]
            out.put(pixels.moved(-core.top, -core.left), np.stack([1 - chance, chance]), classes)
        return out

    def check(self, bands: int, classes: int) -> bool:
        return self.palette.fits(bands) and classes == 2
