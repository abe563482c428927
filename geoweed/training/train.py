"""Training a model from images and label files."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from geoweed import accuracy
from geoweed.classes import ClassInfo, assign_roles, implied_role, tidy, with_role
from geoweed.errors import GeoweedError, warn
from geoweed.imagery.bands import parse_names
from geoweed.imagery.mosaic import Image, Mosaic, open_source
from geoweed.imagery.view import MOST_ENLARGEMENT, View, band_levels
from geoweed.method.prediction import Method
from geoweed.model import Model
from geoweed.settings import check_choice, one_or_more
from geoweed.training.collect import LabelledImage, collect_scenes
from geoweed.training.guesses import fit_with_guesses
from geoweed.training.labels import Labels, RasterLabels, coded_names, read_labels
from geoweed.training.pairing import files_by_image
from geoweed.training.patch import FORMS, fit_patch
from geoweed.training.scenes import Folds, Scene
from geoweed.vectors import Shapes

FINEST_PIXEL_M = 0.001
"""Finer images are shrunk by a whole factor, so that a region's context spans plants and not one leaf."""
_POOR_MIOU = 45
_HELD_OUT_FOLDS = 4
_LEAST_HELD_OUT_PX = 64
"""With so few labels that smaller squares are needed, one plant would be on both sides of the test."""

type Fit = Callable[[Sequence[Scene], Sequence[ClassInfo]], Method]


def train(
    images: Image | Sequence[Image],
    labels: Shapes | Sequence[Shapes],
    *,
    class_names: str | Sequence[str] = (),
    class_column: str = "class",
    roles: Mapping[str, str] | None = None,
    bands: str | Sequence[str] | None = None,
    pixel_size_m: float | None = None,
    crs: str | None = None,
    method: str = "regions",
    form: str | None = None,
    check: bool = True,
) -> Model:
    """Train on one or several mosaics.

    Labels apply wherever they lie. Where that leaves doubt, as many label files as mosaics pair up in order.

    Args:
        labels: Rasters, vector files, tables of points or GeoDataFrames.
        class_names: The names of a label raster's codes, from 1. To count from 0, begin with `0=`.
        class_column: The column of a vector file or table that holds the class.
        roles: `soil`, `crop`, `weed` or `protect`, for each class whose name does not imply its role.
        method: `regions`, or `patch` for Chapron & Assemat's SVM, whose `form` is `linear`, `rbf` or `soft` (default).
        check: Fit a second time without a quarter of the labelled ground, and score on that for `Model.accuracy`.
    """
    check_choice("method", method, ("regions", "patch"))
    if form and method != "patch":
        raise GeoweedError("--form is for the patch SVM: add --method patch, or leave it out")
    check_choice("form", form := form or "soft", list(FORMS))
    mosaics = _opened(one_or_more(images), bands, pixel_size_m, crs)
    names, first = coded_names(class_names)
    if len(set(names)) < len(names) or "" in names:
        raise GeoweedError(f"--class-names has an empty or repeated name: {', '.join(names)}")
    files = [read_labels(location, names, class_column, first) for location in one_or_more(labels)]
    classes = _classes(files, names, roles or {})
    model, views = untrained(mosaics, classes)
    paired = zip(views, files_by_image(files, mosaics), strict=True)
    scenes = collect_scenes([LabelledImage(view, own, classes) for view, own in paired])
    fit = partial(fit_patch, form=form) if method == "patch" else partial(fit_with_guesses, pixel_m=model.pixel_m)
    model = fitted(model, scenes, fit, check)
    if model.accuracy and method == "regions" and model.accuracy["miou"] < _POOR_MIOU:
        warn(
            f"the model scores an mIoU of only {model.accuracy['miou']}% on labels that it did not see: check that "
            "they lie on their plants and name the right classes"
        )
    return model.with_contrast_of(views, [(scene.planes, scene.valid) for scene in scenes])


def _opened(images: list[Image], bands: Any, pixel_size_m: float | None, crs: str | None) -> list[Mosaic]:
    """The names of one camera's bands are not for an RGB flight beside it."""
    if not images:
        raise GeoweedError("there is no image to train on")
    is_rgb = [False] * len(images)
    if len(images) > 1 and bands is not None and len(parse_names(bands)) > 4:
        is_rgb = [len(open_source(image).header.tags) <= 4 for image in images]
    return [
        Mosaic.open(image, None if rgb and not all(is_rgb) else bands, pixel_size_m, crs)
        for image, rgb in zip(images, is_rgb, strict=True)
    ]


def _classes(files: Sequence[Labels], declared: list[str], roles: Mapping[str, str]) -> tuple[ClassInfo, ...]:
    names = list(dict.fromkeys([*declared, *(name for file in files for name in file.names)]))
    known = {tidy(name): role for name, role in roles.items()}
    if not any((known.get(name) or implied_role(name)) == "soil" for name in names):
        if all(isinstance(file, RasterLabels) for file in files):
            raise GeoweedError(
                f"the labels have no soil: if their 0 is soil, give --class-names 0=soil,{','.join(names)}. "
                "Else name the soil's class with --soil"
            )
        names.append("soil")  # The ground beside the plants that are drawn stands in for it.
    classes = assign_roles(names, roles, keep_order=bool(declared) or isinstance(files[0], RasterLabels))
    if not with_role(classes, "weed"):
        raise GeoweedError(
            f"the labels have no weed class, only {', '.join(names)}: label some weeds, or name one with --weed"
        )
    return classes


def untrained(mosaics: Sequence[Mosaic], classes: tuple[ClassInfo, ...]) -> tuple[Model, list[View]]:
    """A model with all but its method, and each mosaic as it will see them."""
    bands = tuple(band for band in mosaics[0].bands if all(band in mosaic.bands for mosaic in mosaics))
    for mosaic in mosaics:
        mosaic.require(bands if len(bands) >= 3 else mosaics[0].bands)
    exposures = [mosaic.exposure(mosaic.samples(bands)) for mosaic in mosaics]
    sizes = [mosaic.grid.pixel_size_m for mosaic in mosaics]
    # Shrinking the finer flights would lose their seedlings.
    own_m = max(min(sizes), max(sizes) / MOST_ENLARGEMENT)
    pixel_m = float(f"{own_m * max(math.floor(FINEST_PIXEL_M / own_m), 1):.4g}")
    if own_m > min(sizes):
        warn(
            f"the images have pixels from {100 * min(sizes):.3g} to {100 * max(sizes):.3g} cm, so the model works at "
            f"{100 * pixel_m:.3g} cm and may lose the smallest weeds: a model for each size finds more"
        )
    model = Model(classes, bands, band_levels(mosaics[0], bands, exposures[0]), pixel_m, None)  # type: ignore[arg-type]
    return model, [model.view(mosaic, exposure) for mosaic, exposure in zip(mosaics, exposures, strict=True)]


def fitted(model: Model, scenes: Sequence[Scene], fit: Fit, check: bool) -> Model:
    for label, entry in enumerate(model.classes, 1):
        if not any((scene.labels == label).any() for scene in scenes):
            raise GeoweedError(
                f"the class {entry.name!r} has no labels on the imaged ground: label some, or leave it out"
            )
    # The products are small, so threads inside BLAS only get in each other's way.
    with threadpool_limits(1), ThreadPoolExecutor(1) as pool:
        scores = pool.submit(_held_out_scores, scenes, model.classes, fit) if check else None
        method = fit(scenes, model.classes)
        return replace(model, method=method, accuracy=scores.result() if scores else None)


def _held_out_scores(scenes: Sequence[Scene], classes: Sequence[ClassInfo], fit: Fit) -> dict[str, Any] | None:
    folds = Folds.deal(scenes, _HELD_OUT_FOLDS)
    if folds.side < _LEAST_HELD_OUT_PX:
        return None
    held = [folds.plane(scene) == _HELD_OUT_FOLDS - 1 for scene in scenes]
    rest = [replace(scene, labels=scene.labels * ~mask) for scene, mask in zip(scenes, held, strict=True)]
    if not all(any((scene.labels == label + 1).any() for scene in rest) for label in range(len(classes))):
        return None
    method = fit(rest, classes)
    matrix = np.zeros((len(classes) + 1,) * 2, np.int64)
    for scene, mask in zip(scenes, held, strict=True):
        matrix += accuracy.confusion(scene.labels[mask], scene.mapped(method, classes).classes[mask], len(matrix))
    return accuracy.scores(matrix[1:, 1:], classes) if matrix[1:].any() else None
