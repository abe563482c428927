"""Reading the labelled parts of the training images, and no more of them than training can use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from geoweed.classes import ClassInfo
from geoweed.errors import GeoweedError, warn
from geoweed.features.colour import GREEN, Palette, shares
from geoweed.features.filters import grow, smooth
from geoweed.imagery.grid import Window
from geoweed.imagery.rasters import kept_open
from geoweed.imagery.view import View
from geoweed.jit import Array
from geoweed.products.plants import PLANT_M
from geoweed.training import outlines
from geoweed.training.colours import fit_palette, plant_labels
from geoweed.training.conflicts import contradicted, corrected
from geoweed.training.indices import index_for
from geoweed.training.labels import DrawnLabels, Labels, RasterLabels, listed
from geoweed.training.scenes import Scene, sample_pixels

_SIDE_PX, _MARGIN_PX = 1280, 128
_ENOUGH_SOIL = 5000
BUDGET_PX = 48e6


@dataclass(frozen=True)
class LabelledImage:
    view: View
    files: Sequence[Labels]
    classes: Sequence[ClassInfo]

    def label_of(self, names: Sequence[str]) -> Array:
        order = {entry.name: label for label, entry in enumerate(self.classes, 1)}
        return np.array([order[name] for name in names], np.uint8)

    @cached_property
    def placed(self) -> list[tuple[DrawnLabels, Array, Array]]:
        """Each file of shapes, those in working pixels, and which of them lie on the image."""
        return [(file, *file.in_pixels(self.view)) for file in self.files if isinstance(file, DrawnLabels)]

    @cached_property
    def drawn(self) -> tuple[shapely.STRtree, Array, Array]:
        """The shapes to learn from, with their labels. Also the file of each that lay on the image."""
        shapes, labels, origin = np.empty(0, object), np.empty(0, np.uint8), np.empty(0, object)
        for file, own, on in self.placed:
            named = self.label_of(list(file.classes))
            kept = np.flatnonzero(on)[~contradicted(own[on], named[on], file.features[on], file.location)]
            labels[corrected(shapes, labels, own[kept], named[kept], PLANT_M / self.view.pixel_m)] = 0
            shapes, labels = np.append(shapes, own[kept]), np.append(labels, named[kept])
            origin = np.append(origin, np.full(len(kept), file.location, object))
        return shapely.STRtree(shapes[labels > 0]), labels[labels > 0], origin

    def survey(self) -> tuple[dict[Window, tuple[Window, Array]], set[str]]:
        """For each square with labels: their extent and amount by class. Also the files that had any."""
        squares: dict[Window, tuple[Window, Array]] = {}
        whole, used = self.view.grid.window, set()

        def note(extent: Window, amounts: Array) -> None:
            square = next(extent.coarsened(_SIDE_PX, _SIDE_PX).tiles(1))
            before, total = squares.get(square, (extent, 0 * amounts))
            squares[square] = (
                Window(*np.minimum(before, extent)[:2].tolist(), *np.maximum(before, extent)[2:].tolist()),
                total + amounts,
            )

        for file in self.files:
            if isinstance(file, RasterLabels):
                for window, codes in file.windows(self.view.mosaic.grid, self.view.grid, _SIDE_PX):
                    used.add(file.location)
                    rows, columns = (np.flatnonzero(codes.any(axis=axis)) for axis in (1, 0))
                    extent = Window(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1)
                    counts = np.bincount(codes.ravel(), minlength=len(file.names) + 1)[1:]
                    amounts = np.bincount(self.label_of(file.names) - 1, counts, len(self.classes))
                    note(extent.within(Window(-window.top, -window.left, 0, 0)), amounts)
        tree, labels, origin = self.drawn
        used |= set(origin)
        for shape, label in zip(tree.geometries, labels, strict=True):
            left, top, right, bottom = map(int, shape.bounds)
            margin = 16 if shapely.get_dimensions(shape) == 2 else outlines.REACH_PX
            for extent in Window(top, left, bottom + 1, right + 1).grown(margin).overlap(whole).tiles(_SIDE_PX):
                if shape.intersects(extent.grown(margin).box):
                    note(extent, 500.0 * np.eye(len(self.classes))[label - 1])
        return squares, used

    def shapes_in(self, window: Window) -> tuple[Array, Array]:
        tree, labels, _ = self.drawn
        found = np.sort(tree.query(window.box))
        return tree.geometries[found], labels[found]

    def exact_labels(self, window: Window) -> Array:
        plane = np.zeros(window.shape, np.uint8)
        for file in self.files:
            if isinstance(file, RasterLabels):
                labels = np.append(np.uint8(0), self.label_of(file.names))[
                    file.read(self.view.mosaic.grid, self.view.grid, window)
                ]
                np.copyto(plane, labels, where=labels > 0)
        return plane


@kept_open()
def collect_scenes(images: Sequence[LabelledImage]) -> list[Scene]:
    """Scenes of bands, with every kind of label turned into pixels."""
    surveys = [image.survey() for image in images]
    used = set().union(*(files for _, files in surveys))
    for image, (squares, _) in zip(images, surveys, strict=True):
        for file in image.files:
            if file.location not in used or not squares:
                raise GeoweedError(
                    f"no label in {file.name} lies on {image.view.mosaic.name}: check that they are for the same "
                    "field, their coordinate systems, and the order of x and y"
                )
    _note_strays(images)
    candidates = [(number, *entry) for number, (found, _) in enumerate(surveys) for entry in found.values()]
    scenes, cores = [], []
    for number, core, _ in _within_budget(candidates):
        image = images[number]
        window = Window(*map(int, core.grown(_MARGIN_PX).overlap(image.view.grid.window)))
        bands, valid = image.view.read(window)
        scenes.append(Scene(bands, valid, image.exact_labels(window), (number, window.top, window.left)))
        cores.append((image, window, core))
    for number, image in enumerate(images):
        _check_soil(image, [scene for scene in scenes if scene.origin[0] == number])
    if any(len(image.drawn[1]) for image in images):
        drawn = [(window, *image.shapes_in(window)) for image, window, _ in cores]
        scenes = list(_with_drawn(scenes, drawn, images[0].classes, images[0].view.pixel_m))
    for scene, (_, window, core) in zip(scenes, cores, strict=True):
        kept = np.zeros_like(scene.valid)
        kept[core.within(window).slices] = True
        scene.labels[~(kept & scene.valid)] = 0
    return [scene for scene in scenes if scene.labels.any()]


def _check_soil(image: LabelledImage, scenes: Sequence[Scene]) -> None:
    """A mask that counts from 0 lacks the last class, and would teach its first plant as soil."""
    view, masks = image.view, [file for file in image.files if isinstance(file, RasterLabels) and file.first]
    if not (masks and scenes and (index := index_for(view.bands))):
        return
    if any((scene.labels == image.label_of(masks[0].names[-1:])).any() for scene in scenes):
        return
    ground = [replace(scene, labels=np.where(scene.valid, scene.labels + 1, 0)) for scene in scenes]
    rest, soil = (sample_pixels(ground, [scene.planes for scene in scenes], [label]) for label in (1, 2))
    direction = index.direction(view.bands, view.gains)
    if (
        len(rest)
        and len(soil)
        and np.median(shares(soil) @ direction) - np.median(shares(rest) @ direction) > index.contrast
    ):
        raise GeoweedError(
            f"what {masks[0].name} calls {image.classes[0].name} is greener than the ground with no label: if its "
            f"codes count from 0, give --class-names 0={','.join(masks[0].names)}"
        )


def _note_strays(images: Sequence[LabelledImage]) -> None:
    placed: dict[tuple[str, int], tuple[Array, Any]] = {}
    for image in images:
        for file, _, on in image.placed:
            _, before = placed.get(key := (file.location, len(on)), (None, False))
            placed[key] = file.features, before | on
    for (location, _), (features, on) in placed.items():
        if not on.all():
            warn(f"{location}: left out what is off the image: {listed(list(dict.fromkeys(features[~on])))}")


def _within_budget(squares: list[tuple[int, Window, Array]]) -> list[tuple[int, Window, Array]]:
    """Take squares in turn for the class that has had the least so far."""
    amounts = np.array([entry[2] for entry in squares])
    shuffle = np.random.default_rng(0).uniform(0.5, 1, len(squares))
    chosen, had, spent = np.zeros(len(squares), bool), np.zeros(amounts.shape[1]), 0
    while spent < BUDGET_PX and not chosen.all():
        neediest = np.argmin(np.where(amounts[~chosen].any(axis=0), had, np.inf))
        best = np.argmax(np.where(chosen, -1, amounts[:, neediest] ** 0.25 * shuffle))
        chosen[best], had = True, had + amounts[best]
        spent += int(np.prod(squares[best][1].grown(_MARGIN_PX).shape))
    return [entry for entry, taken in zip(squares, chosen, strict=True) if taken]


def _with_drawn(
    scenes: list[Scene], drawn: list[tuple[Window, Array, Array]], classes: Sequence[ClassInfo], pixel_m: float
) -> Iterator[Scene]:
    rough = [
        replace(
            scene,
            labels=scene.valid
            * (np.maximum(scene.labels, outlines.burn(shapes, labels, window)) if len(shapes) else scene.labels),
        )
        for scene, (window, shapes, labels) in zip(scenes, drawn, strict=True)
    ]
    palette = _rough_palette(rough, classes)
    seen = [(palette.colours(scene.planes, scene.valid), *own) for scene, own in zip(scenes, drawn, strict=True)]
    largest = outlines.largest_weeds(seen, classes, pixel_m)
    for scene, own in zip(scenes, seen, strict=True):
        meant, inferred = outlines.interpret(*own, classes, pixel_m, largest)
        overrules = (meant > 1) | ((meant == 1) & ~inferred) | (scene.labels == 0)
        yield replace(scene, labels=np.where(overrules, meant, scene.labels), inferred=inferred)


def _rough_palette(scenes: list[Scene], classes: Sequence[ClassInfo]) -> Palette:
    """Loose outlines hold soil too, so fit once, keep the greener part of them, and fit again."""
    bands = [np.stack([smooth(band, 1) for band in scene.planes]) for scene in scenes]
    plants, soil = sample_pixels(scenes, bands, plant_labels(classes)), sample_pixels(scenes, bands, [1])
    if not len(plants):
        raise GeoweedError("no crop or weed label lies on imaged ground")
    # A few clicks on soil are mostly corrections, on the ground that looks most like a plant.
    if len(soil) < _ENOUGH_SOIL:
        beside = [
            replace(scene, labels=(grow(scene.labels, 1, 3, 9, 27) > 0) & (scene.labels == 0) & scene.valid)
            for scene in scenes
        ]
        soil = np.vstack(
            [soil, sample_pixels([replace(s, labels=s.labels.view(np.uint8)) for s in beside], bands, [1])]
        )
    if not len(soil):
        raise GeoweedError("the class 'soil' has no labels, and no ground is left beside the others: draw some")
    for _ in range(2):
        direction = fit_palette(soil, plants, typical=80, by_hue=True, plain=True).weights[GREEN, :-1]
        greenness, ground = (
            pixels / pixels.mean(axis=1, keepdims=True).clip(1) @ direction for pixels in (plants, soil)
        )
        low = np.median(ground)
        plants = plants[greenness >= low + 0.35 * (np.percentile(greenness, 95) - low)]
    return fit_palette(soil, plants, by_hue=True, plain=True)
