"""Back from regions to pixels: the last SVM sees a pixel's own look and the class scores round it."""

from collections.abc import Iterator, Sequence

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.features.colour import BLOCK_PX, BRIGHT, GREEN, PLANT_GREEN, SOIL_GREEN, local_means, take_blocks
from geoweed.features.filters import gather, smooth
from geoweed.jit import Array, kernel
from geoweed.method.vegetation import Strip, Vegetation, strips
from geoweed.segment.runs import ROW, START, STOP, paint

REACH_PX = 8
_SURE, _CLEAR_PLANT, _CLEAR_CROP = 0.97, 240, 200
_LEVEL_BLOCKS = (3, 10)
LEVEL_REACH_PX = (max(_LEVEL_BLOCKS) + 1) * BLOCK_PX


def feature_count(classes: int) -> int:
    return 9 + 2 * (classes - 1) + 2 * len(_LEVEL_BLOCKS)


def settle_sure_crop(
    vegetation: Vegetation, probability: Array, classes: Sequence[ClassInfo], chosen: Array, codes: Array
) -> None:
    """Clear leaves in regions that are surely crop need no second look. Write their class, and unchoose them."""
    sure = np.zeros(probability.shape[1], np.uint8)
    for entry, own in zip(classes, probability, strict=True):
        if entry.role == "crop":
            sure[own > _SURE] = entry.code
    _settle(vegetation.runs, sure[vegetation.region], vegetation.plant, vegetation.crop, chosen, codes)


@kernel
def _settle(runs: Array, code: Array, plant: Array, crop: Array, chosen: Array, codes: Array) -> None:
    for run in range(len(runs)):
        if code[run]:
            y = np.uint64(runs[run, ROW])
            for x in range(np.uint64(runs[run, START]), np.uint64(runs[run, STOP])):
                if plant[y, x] > _CLEAR_PLANT and crop[y, x] > _CLEAR_CROP:
                    codes[y, x], chosen[y, x] = code[run], False


def refinement_features(
    colours: Array, valid: Array, vegetation: Vegetation, probability: Array, chosen: Array
) -> Iterator[tuple[Strip, Array]]:
    """Features of the chosen pixels, given the regions' (classes, regions) probabilities."""
    levels = (probability[1:] * 255 + 0.5).astype(np.uint8)
    # A leaf ends between the greenness of the leaves and that of the soil, and both drift over a field.
    green = colours[GREEN : GREEN + 1]
    surroundings = np.concatenate(
        [
            local_means(green, vegetation.plant > 128, np.array([PLANT_GREEN]), _LEVEL_BLOCKS),
            local_means(green, valid > vegetation.plant, np.array([SOIL_GREEN]), _LEVEL_BLOCKS),
        ]
    )
    for strip in strips(chosen, BLOCK_PX):
        plant, crop = vegetation.plant[strip.rows], vegetation.crop[strip.rows]
        part = slice(*np.searchsorted(vegetation.runs[:, ROW], [strip.rows.start, strip.rows.stop]))
        runs = vegetation.runs[part] - np.array([strip.rows.start, 0, 0], np.int32)
        near = smooth(plant, 1)
        wide = smooth(near, 2)
        planes = [plant, near, wide, smooth(wide, 4), crop, smooth(crop, 2), smooth(colours[GREEN, strip.rows], 1)]
        planes += [colours[BRIGHT, strip.rows], smooth((plant > 0) * np.uint8(255), 2, 4)]
        for level in levels:
            scores = paint(runs, level[vegetation.region[part]], np.zeros_like(plant))
            planes += [scores, smooth(scores, 2, 4)]
        table = gather(planes, strip.at, len(surroundings))
        take_blocks(strip.blocks(surroundings), strip.at, plant.shape[1], table[len(planes) :])
        yield strip, table
