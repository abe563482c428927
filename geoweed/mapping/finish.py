"""Building a result's files from its staged tiles. Cells and plants stream through, so memory stays level."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from geoweed import storage, vectors
from geoweed.classes import ROLES, ClassInfo, with_role
from geoweed.imagery.grid import Window
from geoweed.imagery.rasters import kept_open
from geoweed.jit import Array
from geoweed.mapping.job import OVERVIEW_STEP, Job
from geoweed.products import cells, geotiff, pictures, plants, stores

_PLANT_BATCH = 200_000
_THUMBNAILS = 18
"""Of sure plants, and as many of doubtful ones."""


class Gathered:
    """One pass over a job's records, into scratch files."""

    def __init__(self, job: Job, scratch: Path) -> None:
        self.job, self._scratch = job, scratch
        self.cells = job.grid.coarsened(*job.cell_px)
        self.counts = cells.Counts.create(scratch / "counts", self.cells, len(job.classes))
        step = pictures.overview_step(job.grid)
        shape = job.grid.window.coarsened(step, step).shape
        self.picture, self.overlay = np.zeros((*shape, 3), np.uint8), np.zeros((*shape, 4), np.uint8)
        self.chunks: list[Window] = []
        self.overview = scratch / "overview.tif"
        """GDAL would take longer over the class map's first overview than over the map."""
        self._bands = []
        unfinished = []
        thinned = job.grid.coarsened(OVERVIEW_STEP, OVERVIEW_STEP)
        with geotiff.draft(self.overview, thinned, ["class"], "uint8", 0) as overview:
            for top, band in groupby(job.tiles(), lambda tile: tile.top):
                whole = []
                for tile in band:
                    record = job.read_record(tile)
                    self.counts.add(tile.coarsened(*job.cell_px), record.counts)
                    shrunk = tile.coarsened(step, step).slices
                    self.picture[shrunk], self.overlay[shrunk] = record.picture, record.overlay
                    overview.write(record.overview, 1, window=tile.coarsened(OVERVIEW_STEP, OVERVIEW_STEP).spans)
                    self.chunks += map(Window._make, record.chunks.tolist())
                    whole.append(record.plants.whole)
                    unfinished.append(replace(record.plants, whole=np.empty(0)))
                np.save(scratch / f"plants{top}.npy", np.vstack(whole))
                self._bands.append(top)
        self._on_edges = plants.join_edges(unfinished, plants.cut_px(job.grid))

    def plants(self) -> Iterator[Array]:
        """Every plant, in batches, in the order of their ids."""
        batch: list[Array] = []
        band_of = self._on_edges[:, plants.TOP] // self.job.tile_px * self.job.tile_px
        for top in self._bands:
            batch += [np.load(self._scratch / f"plants{top}.npy"), self._on_edges[band_of == top]]
            if sum(map(len, batch)) >= _PLANT_BATCH or top == self._bands[-1]:
                table, batch = np.vstack(batch), []
                table = table[np.argsort(table[:, plants.ID])]
                yield from np.array_split(table, len(table) // _PLANT_BATCH + 1)


def build(job: Job, out: Path, scratch: Path) -> tuple[dict[str, Any], list[Window]]:
    """Write all but the pixel chunks into a local folder. Returns the summary's measured part, and those chunks."""
    gathered = Gathered(job, scratch)
    classes = _fetch_classes(job, gathered.chunks, scratch / "classes.zarr")
    stores.write_metadata(out / "pixels.zarr", job.grid, job.variables, "geoweed classes and weed probability")
    # GDAL releases the GIL, so the longest step runs beside the others.
    with ThreadPoolExecutor(1) as pool:
        class_map = pool.submit(
            geotiff.write_classes, classes, out / "classes.tif", job.grid, "class", job.classes, gathered.overview
        )
        found, shown = _write_plants(gathered, out)
        areas = _write_cells(gathered, out, scratch)
        _write_pictures(gathered, shown, areas["species"], out)
        class_map.result()
    measured = {
        "classes": [asdict(entry) for entry in sorted(job.classes, key=lambda entry: entry.code)],
        "grid": job.grid.to_json(),
        "pixel_m": job.grid.pixel_size_m,
        "cell_px": job.cell_px,
        "overview_step": pictures.overview_step(job.grid),
        "areas_m2": areas,
        "plants": found if _countable(job) else None,
        "thumbnails": [
            {
                name: column.tolist()[0]
                for name, column in plants.describe(plant[None], job.grid, job.classes).items()
                if name in _SHOWN
            }
            for plant in shown
        ],
    }
    return measured, gathered.chunks


_SHOWN = ("id", "species", "probability", "doubtful", "area_m2")


def _countable(job: Job) -> bool:
    return job.grid.pixel_size_m <= cells.COUNTABLE_PIXEL_M


def _fetch_classes(job: Job, chunks: list[Window], local: Path) -> str:
    """A bare local copy of the array, for GDAL to read. Fetching each chunk also proves that none is lost."""
    classes = replace(job.variables[0], attrs={})
    stores.write_documents(local, classes.metadata())
    storage.copy_all({local / classes.key(chunk): job.chunk_location(classes, chunk) for chunk in chunks})
    return str(local / classes.name)


def _write_plants(gathered: Gathered, out: Path) -> tuple[dict[str, Any], Array]:
    """Also counts them into the cells. Returns their numbers, and a sample to show."""
    job, by_species, doubtful = gathered.job, Counter[str](), 0
    shown = None
    for batch in gathered.plants():
        columns = plants.describe(batch, job.grid, job.classes)
        points = shapely.points(columns["x"], columns["y"])
        vectors.write_layer(
            out / "plants.gpkg", "plants", points, columns, job.grid.crs, "Point", append=shown is not None
        )
        sure = ~columns["doubtful"]
        gathered.counts.add_plants(
            *((at // side).astype(int) for at, side in zip(plants.centres(batch[sure]), job.cell_px, strict=True))
        )
        by_species.update(columns["species"][sure])
        doubtful += int((~sure).sum())
        shown = _sample(batch if shown is None else np.vstack([shown, batch]), job)
    assert shown is not None
    species = {entry.name: by_species[entry.name] for entry in with_role(job.classes, "weed")}
    return {"weeds": sum(species.values()), "doubtful": doubtful, "species": species}, shown


def _sample(table: Array, job: Job) -> Array:
    """A fair sample that does not depend on the batches: the ids that hash lowest."""
    table = table[np.argsort(plants.shuffled(table[:, plants.ID]))]
    sure = plants.is_sure(table, job.grid)
    return np.vstack([table[sure][:_THUMBNAILS], table[~sure][:_THUMBNAILS]])


def _write_cells(gathered: Gathered, out: Path, scratch: Path) -> dict[str, Any]:
    """Returns the areas that they add up to."""
    job, grid, store = gathered.job, gathered.cells, out / "weeds.zarr"
    weeds, pixels = with_role(job.classes, "weed"), job.cell_px[0] * job.cell_px[1]
    variables = [
        stores.on_grid(
            name, grid, cells.CHUNK, "float32", np.nan, {"long_name": long_name, "units": units},
            len(weeds) * (name == "species_cover"),
        )
        for name, (long_name, units) in cells.LAYERS.items()
    ]  # fmt: skip
    stores.write_metadata(store, grid, variables, "geoweed weed cover and density", [entry.name for entry in weeds])
    legend = cells.species_legend(job.classes)
    codes, areas = np.array([entry.code for entry in weeds], np.uint8), np.zeros(len(job.classes) + 1)
    with (
        geotiff.draft(scratch / "density.tif", grid, ["weed_cover", "weed_density"], "float32", np.nan) as density,
        geotiff.draft(scratch / "species.tif", grid, ["species"], "uint8", 0) as species,
    ):
        density.units = ("1", "m-2")
        for window in grid.window.tiles(cells.CHUNK):
            counts, cell_area = gathered.counts.read(window), grid.pixel_areas_m2(window)
            layers = cells.layers(counts, cell_area, pixels, job.classes, _countable(job))
            for variable in variables:
                storage.write(store / variable.key(window), variable.encode(layers[variable.name]))
            density.write(np.stack([layers["weed_cover"], layers["weed_density"]]), window=window.spans)
            cover = layers["weed_cover"]
            dominant = np.select(
                [cover > 0, cover == 0], [codes[counts[codes].argmax(axis=0)], np.uint8(legend[-1].code)]
            )
            species.write(dominant, 1, window=window.spans)
            areas += (counts[:-1] * cell_area).sum(axis=(1, 2)) / pixels
    geotiff.copy_as_cog(scratch / "density.tif", out / "density.tif", "average", level=1)
    geotiff.write_classes(str(scratch / "species.tif"), out / "species.tif", grid, "dominant weed species", legend)

    def area(entries: list[ClassInfo]) -> float:
        return round(float(sum(areas[entry.code] for entry in entries)), 6)

    return {
        "imaged": area(list(job.classes)),
        "doubtful": round(float(areas[cells.DOUBTFUL]), 6),
        **{role: area(with_role(job.classes, role)) for role in ROLES},
        "species": {entry.name: area([entry]) for entry in weeds},
    }


def _write_pictures(gathered: Gathered, shown: Array, species_m2: dict[str, float], out: Path) -> None:
    job = gathered.job
    legend = [
        (f"{entry.name}: {species_m2[entry.name]:,.2f} sq m", entry.colour) for entry in with_role(job.classes, "weed")
    ]
    boxes = shown[:, [plants.TOP, plants.LEFT, plants.BOTTOM, plants.RIGHT]].tolist()
    with kept_open():
        thumbnails = [pictures.thumbnail(job.view, Window(*box)) for box in boxes] or [np.zeros((1, 1, 3), np.uint8)]
    images: dict[str, Any] = {
        "preview.png": pictures.preview(gathered.picture, gathered.overlay, job.grid, legend),
        "pictures/field.jpg": pictures.on_white(gathered.picture),
        "pictures/weeds.png": gathered.overlay,
        "pictures/plants.jpg": np.hstack(thumbnails),
    }
    for name, image in images.items():
        storage.write(out / name, pictures.encoded(image, "png" if name.endswith("png") else "jpeg"))
