"""Green on brown: where there is no crop, every plant is a weed, and no labels are needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.features.colour import BLOCK_PX, GREEN, SOIL_GREEN, Palette, local_means, take_blocks
from geoweed.features.filters import gather, smooth
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.method.prediction import Prediction, decide
from geoweed.method.vegetation import strips

LEAF_CONTRAST = 24
"""A pixel this much greener than the soil round it is as likely a plant as not."""
_SOFTNESS, _SOIL_BLOCKS = 3.0, 3
_CHANCE = (1 / (1 + np.exp((LEAF_CONTRAST - np.arange(256)) / _SOFTNESS))).astype(np.float32)


@dataclass(frozen=True)
class Fallow:
    palette: Palette

    halo_px: ClassVar[int] = (_SOIL_BLOCKS + 2) * BLOCK_PX

    def planes(self, bands: Array, valid: Array) -> Array:
        return self.palette.colours(bands, valid)[GREEN : GREEN + 1].copy()

    def predict(
        self, planes: Array, valid: Array, core: Window, classes: Sequence[ClassInfo], blur: float
    ) -> Prediction:
        green = smooth(planes[GREEN], 1, 1)
        soil = local_means(
            green[None], valid & (green < SOIL_GREEN + LEAF_CONTRAST), np.array([SOIL_GREEN]), (_SOIL_BLOCKS,)
        )
        out = Prediction.bare(valid.shape, classes)
        for strip in strips(valid & (green > SOIL_GREEN + LEAF_CONTRAST // 2), 0):
            table = gather([green[strip.rows]], strip.at, 1)
            take_blocks(strip.blocks(soil), strip.at, valid.shape[1], table[1:])
            chance = _CHANCE[np.maximum(table[0], table[1]) - table[1]]
            decide(np.stack([1 - chance, chance]), classes, strip.in_window(valid), out)
        return out

    def check(self, bands: int, classes: int) -> bool:
        return self.palette.fits(bands) and classes == 2
