"""Scoring a result against known truth."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from geoweed import accuracy, storage
from geoweed.classes import ClassInfo, implied_role, role_table
from geoweed.errors import GeoweedError, warn
from geoweed.imagery.rasters import open_raster
from geoweed.products.cells import WEEDY_M2, count_cells
from geoweed.products.result import Result, open_result
from geoweed.training.labels import RasterLabels, coded_names

_SIDE_PX = 2048
_SHAPE_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".kml", ".kmz", ".csv")


def evaluate(
    result: storage.Location | Result, truth: storage.Location, class_names: str | Sequence[str] = ()
) -> dict[str, Any]:
    """IoU by class and by role, the confusion matrix, and recall and precision on the result's cells, in percent.

    `truth` is a raster of codes on any grid. Without `class_names`, its codes are taken to be the result's own.
    Only pixels that are both labelled and mapped count.
    """
    if storage.name_of(truth).lower().endswith(_SHAPE_SUFFIXES):
        raise GeoweedError(f"{storage.redact(truth)} holds shapes, but the truth is a raster of codes: rasterise it")
    result = open_result(result)
    grid, cell, classes = result.grid, tuple(result.summary["cell_px"]), list(result.classes)
    labels = RasterLabels.named(truth, *coded_names(class_names))
    names = labels.names or tuple(entry.name for entry in classes)
    for name in names:
        if name not in [entry.name for entry in classes]:
            if not (role := implied_role(name)):
                raise GeoweedError(
                    f"the truth's class {name!r} is not in the result, which has "
                    f"{', '.join(entry.name for entry in result.classes)}"
                )
            classes.append(ClassInfo(len(classes) + 1, name, role, "#000000"))
    code_of = {entry.name: entry.code for entry in classes}
    recode, is_weed = (
        np.array([0, *(code_of[name] for name in names)], np.uint8),
        role_table(classes, "weed").view(np.uint8),
    )
    matrix, weed_px = (
        np.zeros((len(classes) + 1,) * 2, np.int64),
        np.zeros((2, *result.cell_grid.window.shape), np.uint32),
    )
    for window, codes in replace(labels, names=names).windows(grid, grid, _SIDE_PX):
        with open_raster(result.file("classes.tif")) as dataset:
            found = dataset.read(1, window=window.spans) * (codes > 0)
        known = recode[codes] * (found > 0)
        matrix += accuracy.confusion(known, found, len(matrix))
        for counts, plane in zip(weed_px, (known, found), strict=True):
            counts[window.coarsened(*cell).slices] += count_cells(is_weed[plane], window, cell, 1)[1]
    if not matrix[1:].any():
        raise GeoweedError(
            f"no label in {storage.redact(truth)} lies on the mapped ground: check that it is the same field"
        )
    labelled = matrix[1:].sum() * grid.pixel_size_m**2 / result.summary["areas_m2"]["imaged"]
    if labelled < 0.5 and not matrix[recode[-1]].any():
        warn(
            f"{storage.redact(truth)} labels {labelled:.0%} of the ground, and none as {names[-1]}. If its 0 is "
            f"a class, give --class-names 0={','.join(names)}"
        )
    elif not labels.names and matrix.trace() - matrix[0, 0] < matrix[1:].sum() / 2:
        warn(f"most pixels disagree: the truth's codes were read as {', '.join(names)}. If not, give --class-names")
    weedy, marked = weed_px >= 0.998 * WEEDY_M2 / grid.pixel_size_m**2
    return accuracy.scores(matrix[1:, 1:], classes) | {
        "cell_recall": accuracy.percent((weedy & marked).sum(), weedy.sum()),
        "cell_precision": accuracy.percent((weedy & marked).sum(), marked.sum()),
    }
