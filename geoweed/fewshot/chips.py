"""Cutting a picture of each plant out of the mosaic."""

import re

import numpy as np

from geoweed import storage
from geoweed.errors import GeoweedError
from geoweed.imagery.grid import Window
from geoweed.imagery.mosaic import Image, Mosaic
from geoweed.imagery.rasters import kept_open
from geoweed.imagery.view import View
from geoweed.jit import Array
from geoweed.outputs import delivery
from geoweed.products import pictures, plants
from geoweed.products.result import Result, open_result
from geoweed.settings import check_range

_NEAR_PX = 1024


@kept_open()
def cut_chips(view: View, boxes: Array) -> list[Array]:
    """RGB squares round (top, left, bottom, right) boxes. Plants that stand close together share one read."""
    windows = [pictures.surroundings(Window(*box), view.mosaic.grid) for box in boxes.tolist()]
    groups: dict[tuple[int, int], list[int]] = {}
    for index, window in enumerate(windows):
        groups.setdefault((window.top // _NEAR_PX, window.left // _NEAR_PX), []).append(index)
    chips: dict[int, Array] = {}
    for members in groups.values():
        corners = np.array([windows[index] for index in members])
        held = Window(*corners.min(axis=0)[:2].tolist(), *corners.max(axis=0)[2:].tolist())
        bands, valid = view.read_own(held)
        picture = pictures.natural(bands * valid, view.bands)
        chips |= {index: picture[windows[index].within(held).slices].copy() for index in members}
    return [chips[index] for index in range(len(windows))]


def view_of(result: Result, image: Image | None) -> View:
    """The mosaic that a result was made from, as its model saw it."""
    stored = result.summary["image"]
    if image is None and not (stored["locations"] and all(map(storage.exists, stored["locations"]))):
        raise GeoweedError(
            f"the mosaic behind {storage.redact(result.location)} is not where it was: give it with --image"
        )
    size = None if result.grid.crs else result.grid.pixel_size_m
    mosaic = Mosaic.open(stored["locations"] if image is None else image, stored["bands"], size, result.grid.crs)
    if mosaic.grid.window != result.grid.window:
        raise GeoweedError(f"{mosaic.name} is not the mosaic that {storage.redact(result.location)} was made from")
    bands, colours = tuple(result.summary["model"]["bands"]), (stored.get("saturation", 1), stored.get("soil", ()))
    return View(mosaic, bands, tuple(stored["gains"]), result.grid.pixel_size_m, *colours)


def extract_chips(
    result: storage.Location | Result,
    out: storage.Location,
    *,
    image: Image | None = None,
    most: int = 1000,
    overwrite: bool = False,
) -> int:
    """Write a fair sample of up to `most` sure weeds as `<species>/<id>.png`, and return how many."""
    check_range("most", most, 1, 1e6)
    result = open_result(result)
    view, table = view_of(result, image), result.read_plants(["id", "species", "doubtful", *plants.BOX_COLUMNS])
    sure = np.flatnonzero(~table["doubtful"].astype(bool))
    chosen = np.sort(sure[np.argsort(plants.shuffled(table["id"][sure]))[:most]])
    with delivery(out, overwrite) as files:
        for batch in np.array_split(chosen, len(chosen) // 500 + 1):
            boxes = np.column_stack([table[name][batch] for name in plants.BOX_COLUMNS])
            for index, chip in zip(batch, cut_chips(view, boxes), strict=True):
                folder = re.sub(r"[^\w -]", "_", table["species"][index])
                storage.write(files.folder / folder / f"{table['id'][index]}.png", pictures.encoded(chip, "png"))
        files.claim("chips")
    return len(chosen)
