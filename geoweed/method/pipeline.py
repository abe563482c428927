"""The default method, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.classify.svm import Svm
from geoweed.features import pixels
from geoweed.features.colour import Palette
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.method import describe, doubt, refine, vegetation
from geoweed.method.describe import Description
from geoweed.method.prediction import Prediction, decide
from geoweed.segment import markov

# How far beyond the core each stage must be right, from the last stage back to the first.
_MERGED_PX = refine.REACH_PX + vegetation.SECTOR_PX
_SECOND_PASS_PX = _MERGED_PX + markov.ITERATIONS * vegetation.SECTOR_PX
_FIRST_PASS_PX = _SECOND_PASS_PX + describe.NEIGHBOUR_REACH_PX
_VEGETATION_PX = max(_FIRST_PASS_PX + describe.REACH_PX, refine.LEVEL_REACH_PX, doubt.REACH_PX + describe.LOOK_REACH_PX)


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

    halo_px: ClassVar[int] = _VEGETATION_PX + vegetation.REACH_PX

    def planes(self, bands: Array, valid: Array) -> Array:
        return self.palette.colours(bands, valid)

    def predict(
        self, planes: Array, valid: Array, core: Window, classes: Sequence[ClassInfo], blur: float
    ) -> Prediction:
        self.gate.level(planes, valid, self.palette.soil)
        found = vegetation.find_vegetation(planes, valid, self.gate, self.plants)
        regions = Description(found)
        probability = markov.merge(regions.graph, self.classify(regions, core, len(classes)), regions.area)
        out = Prediction.bare(valid.shape, classes)
        odd = self.familiar.doubtful_blocks(planes, valid, regions, blur)
        if odd.any():
            out.doubtful[:] = odd.repeat(doubt.BLOCK_PX, 0).repeat(doubt.BLOCK_PX, 1)[: len(valid), : valid.shape[1]]
        del regions
        self._refine(planes, valid, found, probability, core, classes, out)
        return out

    def _refine(
        self,
        colours: Array,
        valid: Array,
        found: vegetation.Vegetation,
        probability: Array,
        core: Window,
        classes: Sequence[ClassInfo],
        out: Prediction,
    ) -> None:
        chosen = np.zeros_like(valid)
        np.greater(found.plant[core.slices], 0, out=chosen[core.slices])
        refine.settle_sure_crop(found, probability, classes, chosen, out.classes)
        for strip, table in refine.refinement_features(colours, valid, found, probability, chosen):
            decide(self.refinement.probabilities(table), classes, strip.in_window(valid), out)

    def classify(self, regions: Description, core: Window, classes: int) -> Array:
        """(classes, regions) probabilities, for the regions that the core depends on."""
        probability = np.zeros((classes, len(regions)), np.float32)
        for batch in describe.batches(regions.inside(core.grown(_FIRST_PASS_PX))):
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
        )


def _vote(members: Sequence[Svm], features: Array) -> Array:
    return np.asarray(sum(svm.probabilities(features) for svm in members) / np.float32(len(members)))
