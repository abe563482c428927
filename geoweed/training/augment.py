"""Altered copies of the training scenes: the field as another flight might show it, and weedier than it is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from geoweed.classes import ClassInfo
from geoweed.features.colour import BRIGHT, GREEN, SOIL_GREEN
from geoweed.features.filters import grow
from geoweed.imagery.resample import Scale
from geoweed.jit import Array, kernel
from geoweed.training.scenes import Scene


class Copy(NamedTuple):
    zoom: float
    weedier: bool = False
    softer: bool = False


COPIES = (Copy(1.25, weedier=True), Copy(0.8), Copy(1.5, weedier=True), Copy(1.02, softer=True))
_LIGHT_PX = 192
"""Light changes over this distance. One change for a whole scene would tell the SVM which scene it is in."""
_CAST, _CONTRAST, _GAIN = 6, 0.2, 0.12
_CUTTING_PX, _MOST_CUTTINGS = 96, 400
_BESIDE_CROP, _CROP_SCATTER_PX, _SCATTER_PX, _ON_TOP = 0.5, 12, 64, 0.5


def altered_copies(
    scenes: Sequence[Scene], classes: Sequence[ClassInfo], is_guessed: bool, budget_px: float
) -> Iterator[Scene]:
    """From scenes of colours. A little ground gets every copy. Much has its own variety, and takes them in turn."""
    rng = np.random.default_rng(0)
    is_weed = np.array([False, *(entry.role == "weed" for entry in classes)])
    cuttings = [
        cutting for scene in scenes for cutting in _cuttings(scene, is_weed, _MOST_CUTTINGS // len(scenes) + 1, rng)
    ]
    count = int(np.clip(budget_px // sum(scene.valid.size for scene in scenes), 1, len(COPIES)))
    for number, scene in enumerate(scenes):
        for turn in range(number * count, (number + 1) * count):
            copy = COPIES[turn % len(COPIES)]
            own = _weedier(scene, cuttings, is_weed, is_guessed, rng) if copy.weedier else scene
            yield _relit(_zoomed(own, copy), rng)


class _Cutting(NamedTuple):
    """A weed and the rim of soil round it."""

    offsets: Array
    colours: Array
    labels: Array


def _cuttings(scene: Scene, is_weed: Array, most: int, rng: np.random.Generator) -> Iterator[_Cutting]:
    weeds = is_weed[scene.labels]
    patches, count = ndimage.label(grow(weeds.view(np.uint8), 1, 1).view(bool) & (weeds | (scene.labels == 1)))
    boxes = ndimage.find_objects(patches)
    for index in rng.permutation(count)[:most]:
        offsets = np.argwhere(patches[boxes[index]][:_CUTTING_PX, :_CUTTING_PX] == index + 1)
        at = tuple((offsets + [side.start for side in boxes[index]]).T)
        if len(offsets) and weeds[at].any():
            yield _Cutting(offsets - offsets.mean(axis=0).astype(int), scene.planes[(..., *at)], scene.labels[at])


def _weedier(
    scene: Scene, cuttings: Sequence[_Cutting], is_weed: Array, is_guessed: bool, rng: np.random.Generator
) -> Scene:
    """Paste weeds between and under the labelled plants, so that a weed in the row is not taken for crop.

    Guessed labels lack the weeds that are most like crop, so for those, large weeds are favoured and go on top too.
    """
    planes, labels = scene.planes.copy(), scene.labels.copy()
    plants = np.argwhere(scene.labels[::2, ::2] > 1) * 2
    crops = plants[~is_weed[scene.labels[tuple(plants.T)]]]
    bare = scene.valid & ((scene.labels == 1) | ((scene.labels == 0) & (scene.planes[GREEN] < SOIL_GREEN + 20)))
    wanted = 4 * len(plants) if cuttings else 0
    sizes = np.cumsum([len(cutting.labels) for cutting in cuttings])
    while wanted > 0:
        drawn = np.searchsorted(sizes, rng.random() * sizes[-1]) if is_guessed else rng.integers(len(cuttings))
        cutting = cuttings[int(drawn)]
        beside, scatter = (
            (crops, _CROP_SCATTER_PX) if len(crops) and rng.random() < _BESIDE_CROP else (plants, _SCATTER_PX)
        )
        centre = beside[rng.integers(len(beside))] + rng.normal(0, scatter, 2).astype(int)
        at = tuple(((cutting.offsets[:, rng.permutation(2)] * rng.choice([-1, 1], 2) + centre) % labels.shape).T)
        room = scene.valid if is_guessed and rng.random() < _ON_TOP else bare
        free = np.where(cutting.labels > 1, room[at], bare[at] & (labels[at] <= 1))
        at = at[0][free], at[1][free]
        planes[(..., *at)], labels[at] = cutting.colours[:, free], cutting.labels[free]
        wanted -= max(len(free), 100)
    return replace(scene, planes=planes, labels=labels, is_weedier=True)


def _zoomed(scene: Scene, copy: Copy) -> Scene:
    scale, whole = Scale(1 / copy.zoom, 1 / copy.zoom), scene.window
    window = scale.working(whole)
    if copy.softer:
        half = Scale(2, 2).working(whole)
        planes = Scale(0.5 / copy.zoom, 0.5 / copy.zoom).smoothly(
            Scale(2, 2).smoothly(scene.planes, whole, half), half, window
        )
    else:
        planes = scale.smoothly(scene.planes, whole, window)
    valid, labels = (scale.to_working(plane, whole, window) for plane in (scene.valid, scene.labels))
    return replace(scene, planes=planes, valid=valid, labels=labels, zoom=copy.zoom)


def _relit(scene: Scene, rng: np.random.Generator) -> Scene:
    """In place."""
    coarse = Scale(_LIGHT_PX, _LIGHT_PX).working(scene.window)
    fine = Scale(8, 8).working(scene.window)
    for index, plane in enumerate(scene.planes):
        draws = rng.normal(128, 40, (2, *coarse.shape)).clip(0, 255).astype(np.uint8)
        gain, cast = (Scale(8 / _LIGHT_PX, 8 / _LIGHT_PX).smoothly(draws, coarse, fine) - np.float32(128)) / 40
        spread, offset, pivot = {GREEN: (_CONTRAST, _CAST, SOIL_GREEN), BRIGHT: (_GAIN, 0, 0)}.get(index, (0, _CAST, 0))
        _relight(plane, 1 + spread * gain, offset * cast - pivot * spread * gain)
    return scene


@kernel
def _relight(plane: Array, gain: Array, offset: Array) -> None:
    for y in range(len(plane)):
        for x in range(plane.shape[1]):
            plane[y, x] = min(max(plane[y, x] * gain[y >> 3, x >> 3] + offset[y >> 3, x >> 3] + 0.5, 0), 255)
