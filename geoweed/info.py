"""Plain facts about a mosaic, a model or a result."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyproj

from geoweed import model_file, storage
from geoweed.classes import ClassInfo
from geoweed.errors import GeoweedError
from geoweed.imagery.grid import Grid
from geoweed.imagery.mosaic import Mosaic, open_source, spread_tiles
from geoweed.imagery.rasters import kept_open
from geoweed.model import load_model
from geoweed.products import cells, publish
from geoweed.products.result import Result, open_result
lazy from geoweed.fewshot.species_model import load_species_model

_LOOKS, _LOOK_PX = 128, 256


@kept_open()
def facts_of(location: storage.Location, **reading: Any) -> dict[str, str]:
    address = storage.absolute(location)
    if address.lower().endswith(".gwm"):
        return _model_facts(address)
    if storage.is_folder(address) and publish.is_ours(address):
        return result_facts(open_result(address))
    if storage.name_of(address).lower() in ("prescription.gpkg", "plants.gpkg"):
        raise GeoweedError(f"{storage.redact(location)} holds shapes: info describes a mosaic, a model or a result")
    return _mosaic_facts(address, reading)


def area_text(m2: float) -> str:
    return f"{m2 / 1e4:,.2f} ha" if m2 >= 1e4 else f"{m2:,.2f} m²"


def _grid_facts(grid: Grid) -> dict[str, str]:
    crs = pyproj.CRS(grid.crs) if grid.crs else None
    return {
        "size": f"{grid.width} x {grid.height} px",
        "pixel": " x ".join(dict.fromkeys(f"{100 * side:.3g}" for side in grid.pixel_m[::-1])) + " cm",
        "crs": f"{crs.name} ({':'.join(crs.to_authority() or ['custom'])})" if crs else "none",
    }


def _classes_text(classes: Sequence[ClassInfo]) -> str:
    return ", ".join(
        f"{entry.code} {entry.name} ({entry.role})" for entry in sorted(classes, key=lambda entry: entry.code)
    )


def _mosaic_facts(location: str, reading: dict[str, Any]) -> dict[str, str]:
    """What is missing for mapping is told, and is no error here."""
    header = open_source(location).header
    try:
        mosaic = Mosaic.open(location, **reading)
        mosaic.exposure(mosaic.samples(mosaic.bands))
    except GeoweedError as error:
        if any(reading.values()) or "--" not in str(error):
            raise
        return {
            "size": _grid_facts(header.grid)["size"],
            "bands": f"{len(header.tags)} of {header.dtype}",
            "needs": str(error),
        }
    grid = mosaic.grid
    windows = (window for window, _ in zip(spread_tiles(grid.window, _LOOK_PX), range(_LOOKS), strict=False))
    imaged = np.concatenate([mosaic.read(window, mosaic.bands)[1].ravel() for window in windows]).mean()
    facts = _grid_facts(grid) | {
        "bands": f"{', '.join(mosaic.names)} ({header.dtype})",
        "imaged": f"about {area_text(imaged * grid.height * grid.width * grid.pixel_size_m**2)}; "
        f"{1 - imaged:.0%} is outside",
    }
    return facts | (
        {"note": "too coarse to count single plants"} if grid.pixel_size_m > cells.COUNTABLE_PIXEL_M else {}
    )


def _model_facts(location: str) -> dict[str, str]:
    with suppress(model_file.WrongKindError):
        model = load_model(location)
        return {
            "classes": _classes_text(model.classes),
            "bands": ", ".join(model.bands),
            "pixel": f"{100 * model.pixel_m:.3g} cm",
            "method": type(model.method).__name__,
            "accuracy": f"mIoU {model.accuracy['miou']}% on held-out labels" if model.accuracy else "not measured",
            "hash": model.hash,
        }
    species = load_species_model(location)
    return {
        "species": ", ".join(species.names),
        "features": f"{species.describer.features} {species.describer.network}".strip(),
        "hash": species.hash,
    }


def result_facts(result: Result) -> dict[str, str]:
    summary, areas, plants = result.summary, result.summary["areas_m2"], result.summary["plants"]
    species = ", ".join(f"{name} {area_text(m2)}" for name, m2 in areas["species"].items())
    return _grid_facts(result.grid) | {
        "classes": _classes_text(result.classes),
        "cell": f"{result.cell_grid.pixel_size_m:.3g} m",
        "imaged": f"{area_text(areas['imaged'])}, {areas['doubtful'] / areas['imaged']:.0%} of it doubtful",
        "weeds": f"{areas['weed'] / areas['imaged']:.2%} cover ({species})",
        "plants": f"{plants['weeds']:,} weeds, and {plants['doubtful']:,} doubtful"
        if plants
        else "too coarse to count",
        "model": summary["model"]["hash"],
    }
