"""Two dates of one field: which weeds are gone, which are new, and which survived a spray."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from scipy import fft, ndimage

from geoweed import storage, vectors
from geoweed.archive.common_grid import common_grid, resampled
from geoweed.classes import ClassInfo
from geoweed.errors import GeoweedError, warn
from geoweed.fields import Outline
from geoweed.imagery import burn
from geoweed.imagery.grid import Grid
from geoweed.jit import Array
from geoweed.outputs import delivery
from geoweed.prescription.package import read_package
from geoweed.products import geotiff
from geoweed.products.cells import JUDGED_FROM, WEEDY_M2
from geoweed.products.result import Result, open_result
from geoweed.settings import check_range

VERSION = 1
CHANGES = (
    ClassInfo(1, "clean", "soil", "#f1ede4"),
    ClassInfo(2, "gone", "weed", "#2e9e4f"),
    ClassInfo(3, "new", "weed", "#ff8c00"),
    ClassInfo(4, "remained", "weed", "#9b30d9"),
    ClassInfo(5, "survived", "weed", "#e6194b"),
    ClassInfo(6, "not_comparable", "soil", "#9a9a9a"),
)
_CLEAN, _GONE, _NEW, _REMAINED, _SURVIVED, _UNKNOWN = (entry.code for entry in CHANGES)
SEARCH_M = 6
_SEARCH_CELLS, _CLEAR_PEAK = 1024, 6


def compare(
    before: storage.Location | Result,
    after: storage.Location | Result,
    out: storage.Location,
    *,
    prescription: storage.Location | None = None,
    shift_m: Sequence[float] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write `change.tif`, `survivors.gpkg` and `change.json`, on the ground of the first date. Returns the last.

    Args:
        prescription: What was sprayed between the dates.
        shift_m: East and north, to move the second date by. By default it is found from the plants.
    """
    first, second = open_result(before), open_result(after)
    grid = common_grid([first, second])
    if shift_m is None:
        shift = _find_shift(first, second, grid)
    else:
        for metres in shift_m:
            check_range("shift", metres, -100, 100, "metres")
        shift = float(shift_m[0]), float(shift_m[1])
    (was, known_before), (now, known_after) = _weedy(first, grid, (0, 0)), _weedy(second, grid, shift)
    if not (known_before & known_after).any():
        raise GeoweedError("the two results have no judged ground in common: check that they are of the same field")
    # The dates' cells never line up exactly, so a weed in the next cell is the same weed.
    near_was, near_now = (ndimage.maximum_filter(weedy, 3) for weedy in (was, now))
    sprayed = _sprayed(prescription, first, grid) if prescription is not None else np.zeros_like(was)
    lasted = (now & near_was) | (was & near_now)
    change = np.select(
        [
            ~(known_before & known_after),
            lasted & now & ndimage.maximum_filter(was & sprayed, 3),
            lasted & now,
            now,
            was & ~lasted,
        ],
        np.array([_UNKNOWN, _SURVIVED, _REMAINED, _NEW, _GONE], np.uint8),
        np.uint8(_CLEAN),
    )
    change[~(known_before | known_after)] = 0
    areas = np.bincount(change.ravel(), minlength=len(CHANGES) + 1) * grid.pixel_size_m**2
    treated = was & sprayed & known_before & known_after
    summary = {
        "format": "geoweed-comparison",
        "version": VERSION,
        "shift_m": list(shift),
        "areas_m2": {entry.name: round(float(areas[entry.code]), 3) for entry in CHANGES},
        "survival": round(float(near_now[treated].mean()), 4) if treated.any() else None,
    }
    with delivery(out, overwrite) as files, storage.scratch() as scratch:
        with geotiff.draft(scratch / "change.tif", grid, ["change"], "uint8", 0) as draft:
            draft.write(change, 1)
        geotiff.write_classes(
            str(scratch / "change.tif"), files.folder / "change.tif", grid, "change in weeds", CHANGES
        )
        patches = burn.outlines(change, grid, grid.window, change == _SURVIVED)[0]
        vectors.write_layer(
            files.folder / "survivors.gpkg",
            "survivors",
            patches,
            {"area_m2": shapely.area(patches)},
            grid.crs,
            "Polygon",
        )
        (files.folder / "change.json").write_text(json.dumps(summary, indent=1))
        files.claim("comparison")
    return summary


def _weedy(result: Result, grid: Grid, shift: tuple[float, float]) -> tuple[Array, Array]:
    imaged = resampled(result, "imaged_fraction", grid, shift)
    known = imaged * (1 - resampled(result, "doubtful_fraction", grid, shift)) >= JUDGED_FROM
    # Resampling may spread one weed over four cells.
    return resampled(result, "weed_cover", grid, shift) * grid.pixel_size_m**2 >= WEEDY_M2 / 2, known


def _sprayed(prescription: storage.Location, first: Result, grid: Grid) -> Array:
    plan = read_package(prescription)
    if not Outline(plan.field.boundary, plan.grid.crs).to(grid.crs).intersects(grid.on_ground(grid.window.box)):
        raise GeoweedError(f"{storage.redact(prescription)} is for other ground than these results")
    on = plan.zones.polygons[plan.zones.rates.any(axis=1)]
    if plan.fingerprint == first.summary["fingerprint"]:
        on = shapely.transform(on, lambda points: points - plan.settings.shift_m)
    return np.asarray(burn.at_centres(on, np.ones(len(on)), grid, plan.grid.crs) > 0)


def _find_shift(first: Result, second: Result, grid: Grid) -> tuple[float, float]:
    """Phase correlation of the plant cover. It weighs all wavelengths alike, so gaps and patches outvote the rows."""
    middle = grid.window._replace(
        top=grid.height // 2, left=grid.width // 2, bottom=grid.height // 2, right=grid.width // 2
    )
    part = grid.cut(middle.grown(_SEARCH_CELLS // 2).overlap(grid.window))
    reach = math.ceil(SEARCH_M / grid.pixel_size_m)
    shape = [fft.next_fast_len(side + reach + 2) for side in (max(part.height, reach + 2), max(part.width, reach + 2))]
    spectra = []
    for result in (first, second):
        cover = np.sqrt(resampled(result, "crop_cover", part) + resampled(result, "weed_cover", part))
        seen = np.isfinite(cover)
        spectra.append(fft.rfft2(np.where(seen, cover - cover[seen].sum() / max(seen.sum(), 1), 0), shape))
    cross = spectra[0] * spectra[1].conj()
    match = np.roll(
        fft.irfft2(cross / (np.abs(cross) + 1e-3 * np.abs(cross).mean() + 1e-12), shape), (reach + 1, reach + 1), (0, 1)
    )
    match = match[: 2 * reach + 3, : 2 * reach + 3]
    row, column = np.add(np.unravel_index(np.argmax(match[1:-1, 1:-1]), np.subtract(match.shape, 2)), 1)
    peak = match[row - 1 : row + 2, column - 1 : column + 2].clip(0)
    if not np.sqrt((peak**2).sum()) > _CLEAR_PEAK * match.std():
        warn(
            "the two dates have too little in common to align them, so they are compared as placed: give --shift "
            "if they are off"
        )
        return 0.0, 0.0
    down, right = np.add(ndimage.center_of_mass(peak), (row - reach - 2, column - reach - 2)) * grid.transform.a
    return round(float(right), 2), round(float(-down), 2)
