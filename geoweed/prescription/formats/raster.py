"""GeoTIFFs of rates: for GIS, and for DJI Agras spray drones."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import rasterio

from geoweed import vectors
from geoweed.jit import Array
from geoweed.prescription.formats.grids import RateGrid, rate_grid
from geoweed.prescription.formats.shapes import in_degrees
from geoweed.prescription.formats.vector import file_stems
from geoweed.prescription.plan import Plan, Totals
from geoweed.prescription.settings import ExportSettings

DJI_MAX_BYTES = 10_000_000


def write_geotiff(plan: Plan, settings: ExportSettings, out: Path) -> Totals:
    """A band for each product, in its own unit."""
    rates = rate_grid(plan, in_degrees=False)
    _write(out / "prescription.tif", rates, rates.mixes, [(product.name, product.unit) for product in plan.products])
    return rates.totals(plan)


def write_dji(plan: Plan, settings: ExportSettings, out: Path) -> Totals:
    """Agras takes one band in L/ha or kg/ha, with no nodata value."""
    stems = file_stems(plan)
    for folder in ("Shapefile", "Rx"):
        (out / "DJI" / folder).mkdir(parents=True)
    boundary = in_degrees(np.array([plan.field.boundary]), plan.grid.crs)[0]
    numbers = {"id": np.arange(len(boundary), dtype=np.int32)}
    vectors.write_layer(out / f"DJI/Shapefile/{stems[0]}.shp", stems[0], boundary, numbers, vectors.WGS84, "Polygon")
    paths = [out / f"DJI/Rx/{stem}.tif" for stem in stems]
    for coarsening in count(1):
        rates = rate_grid(plan, in_degrees=True, coarsening=coarsening)
        for path, product, column in zip(paths, plan.products, rates.mixes.T, strict=True):
            _write(
                path, rates, column[:, None] * product.units.per_hectare, [(product.name, f"{product.units.amount}/ha")]
            )
        if all(path.stat().st_size <= DJI_MAX_BYTES for path in paths):
            break
    t = rates.grid.transform
    for path in paths:
        # A world file gives the first pixel's centre.
        lines = (
            np.format_float_positional(value, trim="0") for value in (t.a, 0, 0, t.e, t.c + t.a / 2, t.f + t.e / 2)
        )
        path.with_suffix(".tfw").write_text("\n".join(lines) + "\n")
    return rates.totals(plan)


def _write(path: Path, rates: RateGrid, table: Array, bands: Sequence[tuple[str, str]]) -> None:
    with rasterio.open(
        path, "w", driver="GTiff", count=len(bands), dtype="float32", compress="lzw", **rates.grid.profile()
    ) as dataset:
        dataset.descriptions, dataset.units = zip(*bands, strict=True)
        dataset.write(table.T.astype(np.float32)[:, rates.mix])
