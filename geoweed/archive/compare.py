"""Two dates of one field: which weeds are gone, which are new, and which survived a spray."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from scipy import ndimage

from geoweed import storage, vectors
from geoweed.archive.alignment import Shift, find_shift
from geoweed.archive.common_grid import common_grid, resampled
from geoweed.archive.survival import Treatment, survival
from geoweed.classes import ClassInfo
from geoweed.errors import GeoweedError, warn
from geoweed.fields import Outline
from geoweed.imagery import burn
from geoweed.imagery.grid import Grid
from geoweed.jit import Array
from geoweed.outputs import delivery
from geoweed.prescription.package import read_package
from geoweed.prescription.products import targets_of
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
_UNALIGNED = (
    "The two dates have too little in common to align them, so they are compared as placed: give --shift if they are "
    "off."
)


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
    notes = _notes_on_pair(first, second)
    if shift_m is not None:
        for metres in shift_m:
            check_range("shift", metres, -100, 100, "metres")
        shift = float(shift_m[0]), float(shift_m[1])
    else:
        found = find_shift(first, second, grid)
        shift, notes = found or (0.0, 0.0), notes + [_UNALIGNED] * (found is None)
    known_before, known_after = _is_judged(first, grid, (0, 0)), _is_judged(second, grid, shift)
    if not (known := known_before & known_after).any():
        raise GeoweedError("the two results have no judged ground in common: check that they are of the same field")
    was, now = _weedy(first, grid, (0, 0)), _weedy(second, grid, shift)
    treatments = [] if prescription is None else _treatments(prescription, first, second, grid)
    survived = np.zeros_like(was)
    for own in treatments:
        treated = own.cells & _weedy(first, grid, (0, 0), own.species_in(first))
        survived |= _near(treated) & _weedy(second, grid, shift, own.species_in(second))
    change = np.select(
        [~known, survived, now & _near(was), now, was & ~_near(now & ~was)],
        np.array([_UNKNOWN, _SURVIVED, _REMAINED, _NEW, _GONE], np.uint8),
        np.uint8(_CLEAN),
    )
    change[~(known_before | known_after)] = 0
    areas = np.bincount(change.ravel(), minlength=len(CHANGES) + 1) * grid.pixel_size_m**2
    summary = {
        "format": "geoweed-comparison",
        "version": VERSION,
        "shift_m": list(shift),
        "areas_m2": {entry.name: round(float(areas[entry.code]), 3) for entry in CHANGES},
        "survival": survival(first, second, grid, shift, treatments, known),
        "notes": notes,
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
    for note in notes:
        warn(note)
    return summary


def _is_judged(result: Result, grid: Grid, shift: Shift) -> Array:
    imaged = resampled(result, "imaged_fraction", grid, shift)
    return np.asarray(imaged * (1 - resampled(result, "doubtful_fraction", grid, shift)) >= JUDGED_FROM)


def _weedy(result: Result, grid: Grid, shift: Shift, layer: str | list[str] = "weed_cover") -> Array:
    # Resampling may spread one weed over four cells.
    return np.asarray(resampled(result, layer, grid, shift) * grid.pixel_size_m**2 >= WEEDY_M2 / 2)


def _near(cells: Array) -> Array:
    """The dates' cells never line up exactly, so a weed in the next cell may be the same weed."""
    return np.asarray(ndimage.maximum_filter(cells, 3))


def _treatments(prescription: storage.Location, first: Result, second: Result, grid: Grid) -> list[Treatment]:
    plan, name = read_package(prescription), storage.redact(prescription)
    if not Outline(plan.field.boundary, plan.grid.crs).to(grid.crs).intersects(grid.on_ground(grid.window.box)):
        raise GeoweedError(f"{name} is for other ground than these results")
    if plan.fingerprint == second.summary["fingerprint"] != first.summary["fingerprint"]:
        raise GeoweedError(f"{name} was made from the second result: name the earlier date first, and what followed it")
    if plan.fingerprint != first.summary["fingerprint"] and any(plan.settings.shift_m):
        warn(f"{name} was made from another result, with a shift. The first date is taken to be as far off.")
    treatments = []
    for species, rates in zip(targets_of(plan.products, first.weeds), plan.zones.rates.T, strict=True):
        on = shapely.transform(plan.zones.polygons[rates > 0], lambda points: points - plan.settings.shift_m)
        cells = burn.at_centres(on, np.ones(len(on)), grid, plan.grid.crs) > 0
        treatments.append(Treatment(species if len(species) < len(first.weeds) else [], cells))
    return treatments


def _notes_on_pair(first: Result, second: Result) -> list[str]:
    (way, model), (later_way, later_model) = (
        (own.summary["settings"]["method"], own.summary["model"]["hash"]) for own in (first, second)
    )
    fine, coarse = sorted(own.grid.pixel_size_m for own in (first, second))
    # With no labels, every flight has a model of its own.
    causes = ["models"] * (way != later_way or (way == "model" and model != later_model))
    causes += ["pixel sizes"] * (coarse > 1.5 * fine)
    return [
        f"The dates have different {cause}, which find different weeds: some change is due to that." for cause in causes
    ]
