"""A season's static STAC catalog. Links are relative, so the folder can be moved or served as it is."""

import datetime
import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyproj
import pystac
import shapely
from pystac.extensions.classification import ClassificationExtension
from pystac.extensions.projection import ProjectionExtension
from pystac.extensions.raster import RasterExtension

from geoweed import storage, vectors
from geoweed.archive.workflow import Flight
from geoweed.classes import ClassInfo
from geoweed.errors import GeoweedError
from geoweed.imagery.grid import Grid
from geoweed.products import cells, publish
from geoweed.products.result import Result, open_result

CATALOG, ITEM, VERSION = "catalog.json", "item.json", 1
_ZARR = "application/vnd+zarr"


def check_ours(out: str) -> None:
    for name, mark in ((CATALOG, b'"geoweed:version"'), ("index.html", b'content="geoweed')):
        if storage.exists(f"{out}/{name}") and mark not in storage.read(f"{out}/{name}"):
            raise GeoweedError(
                f"{storage.redact(out)} has a {name} that geoweed did not write: move it, or choose another `out`"
            )


def write_item(result: Result, flight: Flight, report: str | None) -> None:
    grid, areas = result.grid, result.summary["areas_m2"]
    footprint = vectors.reproject(shapely.Polygon(grid.corners()), grid.crs, vectors.WGS84) if grid.crs else None
    properties = {
        "geoweed:field": flight.field,
        "geoweed:date_is_known": flight.date is not None,
        "geoweed:imaged_m2": areas["imaged"],
        "geoweed:weed_m2": areas["weed"],
        "geoweed:model": result.summary["model"]["hash"],
        "gsd": grid.pixel_size_m,
    }
    item = pystac.Item(
        flight.folder,
        footprint and json.loads(shapely.to_geojson(shapely.orient_polygons(footprint))),
        footprint and list(footprint.bounds),
        _moment(flight),
        {key: value for key, value in properties.items() if value is not None},
        stac_extensions=[
            extension.get_schema_uri() for extension in (ProjectionExtension, RasterExtension, ClassificationExtension)
        ],
    )
    item.properties |= _projection(grid)
    codes = {"data_type": "uint8", "nodata": 0}
    measures = [
        {"data_type": "float32", "nodata": "nan", "unit": cells.LAYERS[name][1]}
        for name in ("weed_cover", "weed_density")
    ]
    for key, title, own, bands in (
        ("classes", "Class of each pixel", grid, [codes | _legend(result.classes)]),
        ("density", "Weed cover, and plants per square metre", result.cell_grid, measures),
        ("species", "Dominant weed species", result.cell_grid, [codes | _legend(cells.species_legend(result.classes))]),
    ):
        details = _projection(own) | {
            "raster:bands": [band | {"spatial_resolution": own.pixel_size_m} for band in bands]
        }
        item.add_asset(key, pystac.Asset(f"./{key}.tif", title, None, pystac.MediaType.COG, ["data"], details))
    for key, name, kind, role in (
        ("pixels", "pixels.zarr", _ZARR, "zarr"),
        ("cells", "weeds.zarr", _ZARR, "zarr"),
        ("plants", "plants.gpkg", pystac.MediaType.GEOPACKAGE, "vector"),
        ("preview", "preview.png", pystac.MediaType.PNG, "thumbnail"),
        ("summary", publish.SUMMARY, pystac.MediaType.JSON, "metadata"),
        ("report", report, pystac.MediaType.HTML, "metadata"),
        (
            "prescription",
            report and flight.order and report.replace("report.html", "prescription.gpkg"),
            pystac.MediaType.GEOPACKAGE,
            "vector",
        ),
    ):
        if name:
            item.add_asset(key, pystac.Asset(f"./{name}", media_type=kind, roles=[role]))
    item.add_links([pystac.Link(relation, f"../{CATALOG}", pystac.MediaType.JSON) for relation in ("root", "parent")])
    storage.write(result.file(ITEM), json.dumps(item.to_dict(transform_hrefs=False), indent=1))


def _moment(flight: Flight) -> datetime.datetime:
    """STAC needs a time. Where the flight has none, the file's own stands in, and the item says so."""
    if flight.date is None:
        details = storage.info(flight.request.image[0]) or {}
        moment = details.get("LastModified") or datetime.datetime.fromtimestamp(
            int(details.get("mtime", 0)), datetime.UTC
        )
    else:
        moment = datetime.datetime.fromisoformat(flight.date)
    return moment.astimezone(datetime.UTC) if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)


def _projection(grid: Grid) -> dict[str, Any]:
    authority = pyproj.CRS(grid.crs).to_authority(min_confidence=90) if grid.crs else None
    placed = {
        "proj:code": authority and ":".join(authority),
        "proj:shape": [grid.height, grid.width],
        "proj:transform": list(grid.transform)[:6],
    }
    return placed if authority or not grid.crs else placed | {"proj:wkt2": pyproj.CRS(grid.crs).to_wkt()}


def _legend(classes: Sequence[ClassInfo]) -> dict[str, Any]:
    return {
        "classification:classes": [
            {
                "value": entry.code,
                "name": re.sub("[^0-9A-Za-z_-]", "_", entry.name),
                "title": entry.name,
                "color_hint": entry.colour[1:].upper(),
            }
            for entry in classes
        ]
    }


def write_catalog(out: str, title: str, folders: Sequence[str]) -> list[pystac.Item]:
    """Link the item of every folder that holds a whole result."""

    def item_of(folder: str) -> pystac.Item | None:
        whole = all(storage.exists(f"{out}/{folder}/{name}") for name in (publish.SUMMARY, ITEM))
        return pystac.Item.from_dict(json.loads(storage.read(f"{out}/{folder}/{ITEM}"))) if whole else None

    with ThreadPoolExecutor(16) as pool:
        items = [item for item in pool.map(item_of, sorted(folders)) if item]
    document = pystac.Catalog(
        title or "season", "Weed maps made by geoweed.", extra_fields={"geoweed:version": VERSION}
    ).to_dict()
    links = [
        ("root", CATALOG, pystac.MediaType.JSON),
        *(("item", f"{item.id}/{ITEM}", pystac.MediaType.GEOJSON) for item in items),
    ]
    document["links"] = [{"rel": relation, "href": f"./{href}", "type": kind} for relation, href, kind in links]
    storage.write(f"{out}/{CATALOG}", json.dumps(document, indent=1))
    return items


def read_items(location: storage.Location) -> list[tuple[Result, dict[str, Any]]]:
    """Each flight's result and properties, from a season's folder or its catalog."""
    out = storage.absolute(location).removesuffix(f"/{CATALOG}")
    try:
        links = [
            link["href"] for link in json.loads(storage.read(f"{out}/{CATALOG}"))["links"] if link["rel"] == "item"
        ]
        items = [json.loads(storage.read(storage.joined(out, href))) for href in links]
    except ValueError, LookupError:
        raise GeoweedError(f"{storage.redact(out)}/{CATALOG} is damaged: run the workflow again") from None
    return [(open_result(f"{out}/{item['id']}"), item["properties"] | {"id": item["id"]}) for item in items]
