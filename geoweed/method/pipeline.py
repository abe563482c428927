"""The default method, stage by stage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.classify.svm import Svm
from geoweed.features import pixels
from geoweed.features.colour import Palette
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.method import describe, doubt, focus, refine, vegetation
from geoweed.method.describe import Description
from geoweed.method.prediction import ALIGN_PX, Prediction
from geoweed.segment import markov
from geoweed.segment.pixels import STRIP_PX

# How far beyond the core each stage must be right, from the last stage back to the first.
_MERGED_PX = refine.REACH_PX + vegetation.SECTOR_PX
_SECOND_PASS_PX = _MERGED_PX + markov.ITERATIONS * vegetation.SECTOR_PX
_FIRST_PASS_PX = _SECOND_PASS_PX + describe.NEIGHBOUR_REACH_PX
_VEGETATION_PX = max(_FIRST_PASS_PX + describe.REACH_PX, refine.LEVEL_REACH_PX, doubt.REACH_PX + describe.LOOK_REACH_PX)
_MOST_REGIONS, _DENSE = 170_000, 0.3


class _Part(NamedTuple):
    """Some rows of a window, and the core within them that is wanted."""

    colours: Array
    valid: Array
    core: Window
    strip_px: int


@dataclass(frozen=True)
class Pipeline:
    palette: Palette
    gate: vegetation.Gate
    plants: Svm
    first_pass: tuple[Svm, ...]
    """Each was fitted without one part of the field. Their mean is used."""
    second_pass: tuple[Svm, ...]
    refinement: Svm
    familiar: doubt.Familiar

    halo_px: ClassVar[int] = max(_VEGETATION_PX + vegetation.REACH_PX, focus.REACH_PX)

    def planes(self, bands: Array, valid: Array) -> Array:
        return self.palette.colours(bands, valid)

    def predict(
        self, planes: Array, valid: Array, core: Window, classes: Sequence[ClassInfo], blur: float
    ) -> Prediction:
        self.gate.level(planes, valid, self.palette.soil)
        out, whole = Prediction.bare(core.shape, classes), Window(0, 0, *valid.shape)
        cover = self.gate.cover(planes, valid)
        # Where there is much vegetation, less is held at once.
        parts = max(math.ceil(cover * valid.size / vegetation.SECTOR_PX**2 / _MOST_REGIONS), 1)
        strip_px = STRIP_PX // (4 if cover > _DENSE else 1)
        found, held, surveyed = None, whole, 0
        for part in core.divided(parts):
            rows = part.grown(self.halo_px).aligned(ALIGN_PX).overlap(whole)._replace(left=0, right=whole.right)
            area = part.grown(_VEGETATION_PX).aligned(vegetation.SECTOR_PX).overlap(whole)
            own = _Part(planes[:, rows.top : rows.bottom], valid[rows.slices], part.within(rows), strip_px)
            # The vegetation that a part shares with the one above it is found only once.
            found = found and found.cut(rows.top - held.top, surveyed - held.top)
            strips = area._replace(top=max(area.top, surveyed)).within(rows).strips(strip_px)
            found = vegetation.find_vegetation(own.colours, own.valid, self.gate, self.plants, strips, found)
            held, surveyed = rows, area.bottom
            own_out = Prediction(*(plane[part.within(core).slices] for plane in out.planes))
            self._fill(own, found, classes, blur, own_out)
        return out

    def _fill(
        self, part: _Part, found: vegetation.Vegetation, classes: Sequence[ClassInfo], blur: float, out: Prediction
    ) -> None:
        colours, valid, core, _ = part
        regions = Description(found)
        probability = markov.merge(regions.graph, self.classify(regions, core, len(classes)), regions.area)
        odd = self.familiar.doubtful_blocks(colours, valid, regions, self.gate.greenness, blur)
        if odd.any():
            out.doubtful[:] = odd.repeat(doubt.BLOCK_PX, 0).repeat(doubt.BLOCK_PX, 1)[core.slices]
        del regions
        self._refine(part, found, probability, classes, out)

    def _refine(
        self,
        part: _Part,
        found: vegetation.Vegetation,
        probability: Array,
        classes: Sequence[ClassInfo],
        out: Prediction,
    ) -> None:
        refinement, core = refine.Refinement(part.colours, part.valid, found, probability), part.core
        sure_crop = refinement.sure_crop(classes)
        for strip in core.strips(part.strip_px):
            if chosen := refinement.unsettled(strip, sure_crop, out.classes[strip.within(core).slices]):
                refined = self.refinement.probabilities(refinement.features(strip, chosen))
                out.put(chosen.moved(-core.top, -core.left), refined, classes)

    def classify(self, regions: Description, core: Window, classes: int) -> Array:
        """(classes, regions) probabilities, for the regions that the core depends on."""
        probability = np.zeros((classes, len(regions)), np.float32)
        for batch in regions.batches(regions.inside(core.grown(_FIRST_PASS_PX))):
            probability[:, batch] = _vote(self.first_pass, regions.features(batch))
        wanted = regions.inside(core.grown(_SECOND_PASS_PX))
        probability[:, wanted] = _vote(self.second_pass, regions.neighbours(probability, wanted))
        return probability

    def check(self, bands: int, classes: int) -> bool:
        return (
            self.palette.fits(bands)
            and self.gate.others.shape[1:] == (bands + 1,)
            and self.plants.fits(pixels.feature_count(bands), 3)
            and all(svm.fits(describe.feature_count(bands), classes) for svm in self.first_pass)
            and all(svm.fits(describe.neighbour_count(classes), classes) for svm in self.second_pass)
            and self.refinement.fits(refine.feature_count(classes), classes)
            and self.familiar.plants.fits(describe.look_count(bands), 1)
            and len(self.familiar.haziest) == 2
        )


def _vote(members: Sequence[Svm], features: Array) -> Array:
    return np.asarray(sum(svm.probabilities(features) for svm in members) / np.float32(len(members)))
