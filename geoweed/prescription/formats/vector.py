"""Shapefiles for displays, and GeoJSON and KML for everything else."""

import re
import unicodedata
import zlib
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import shapely

from geoweed import vectors
from geoweed.errors import warn
from geoweed.prescription.formats.isoxml import designator
from geoweed.prescription.formats.shapes import DECIMALS, ring_texts, within_limit, zones_in_degrees
from geoweed.prescription.package import rate_columns
from geoweed.prescription.plan import Plan, Totals
from geoweed.prescription.settings import DISPLAYS, Display, ExportSettings


def file_stems(plan: Plan) -> list[str]:
    """A short ASCII name for each product's file."""

    def plain(text: str, length: int) -> str:
        return re.sub("[^A-Za-z0-9]+", "_", unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode())[
            :length
        ].strip("_")

    field = f"rx_{plain(plan.field.name, 12) or 'field'}"
    if field != f"rx_{plan.field.name.replace(' ', '_') or 'field'}":
        # Two fields whose names are cut to the same letters must not share a file on the stick.
        field += f"_{zlib.crc32(plan.field.name.encode()) % 0x10000:04x}"
    if len(plan.products) == 1:
        return [field]
    return [f"{field}_{number}{plain(product.name, 10)}" for number, product in enumerate(plan.products, 1)]


def write_shapefiles(plan: Plan, settings: ExportSettings, out: Path) -> Totals:
    """One for each product, each with one column. They cover the field: some displays hold the last rate outside."""
    display = DISPLAYS[settings.display] if settings.display else Display("")
    (folder := out / display.folder).mkdir(parents=True, exist_ok=True)
    limit = min(filter(None, (display.max_polygons, settings.max_polygons)), default=None)
    totals, sprayed = [], []
    for index, stem in enumerate(file_stems(plan)):
        own = plan.alone(index)
        fitted = within_limit(own, limit, display.holes)
        zones = zones_in_degrees(fitted, plan.grid.crs)
        vectors.write_layer(
            folder / f"{stem}.shp", stem, zones.polygons, {"rate": zones.rates[:, 0]}, vectors.WGS84, "Polygon"
        )
        totals.append(own.totals(fitted))
        sprayed.append(fitted.polygons[fitted.rates[:, 0] > 0])
    if display.advice:
        warn(display.advice)
    hectares = (
        plan.totals().sprayed_ha
        if limit is None
        else shapely.union_all(np.concatenate(sprayed)).area * plan.ground_scale / 1e4
    )
    return Totals(hectares, tuple(total.products[0] for total in totals))


def write_geojson(plan: Plan, settings: ExportSettings, out: Path) -> Totals:
    fitted = within_limit(plan, settings.max_polygons)
    zones = zones_in_degrees(fitted, plan.grid.crs)
    columns = {
        "rate": zones.rates.max(axis=1),
        **dict(zip(rate_columns(len(plan.products)), zones.rates.T, strict=True)),
    }
    units = "; ".join(
        f"{column}: {product.name} in {product.unit}"
        for column, product in zip(rate_columns(len(plan.products)), plan.products, strict=True)
    )
    vectors.write_layer(
        out / "prescription.geojson",
        "zones",
        shapely.orient_polygons(zones.polygons),
        columns,
        vectors.WGS84,
        "Polygon",
        layer_options={"COORDINATE_PRECISION": str(DECIMALS), "DESCRIPTION": units},
    )
    return plan.totals(fitted)


def write_kml(plan: Plan, settings: ExportSettings, out: Path) -> Totals:
    fitted = within_limit(plan, settings.max_polygons)
    zones, columns = zones_in_degrees(fitted, plan.grid.crs), rate_columns(len(plan.products))
    names = list(dict.fromkeys(["rate", *columns]))
    fields = "".join(f'<SimpleField name="{name}" type="double"/>' for name in names)
    with (out / "prescription.kml").open("w", encoding="utf-8") as file:
        file.write(
            '<?xml version="1.0" encoding="UTF-8"?>\n<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n'
            f"<name>{escape(designator(plan.field.name, 'Prescription'))}</name>\n"
            '<Style id="on"><LineStyle><width>0</width></LineStyle><PolyStyle><color>994b19e6</color></PolyStyle>'
            "</Style>\n"
            '<Style id="off"><LineStyle><width>0</width></LineStyle><PolyStyle><color>22ffffff</color>'
            "</PolyStyle></Style>\n"
            f'<Schema name="zones" id="zones">{fields}</Schema>\n'
        )
        for polygon, rates in zip(shapely.orient_polygons(zones.polygons), zones.rates.tolist(), strict=True):
            values = {"rate": max(rates)} | dict(zip(columns, rates, strict=True))
            title = ", ".join(f"{rate:g} {product.unit}" for rate, product in zip(rates, plan.products, strict=True))
            data = "".join(f'<SimpleData name="{name}">{value!r}</SimpleData>' for name, value in values.items())
            rings = "".join(
                f"<{side}BoundaryIs><LinearRing><coordinates>{ring}</coordinates></LinearRing></{side}BoundaryIs>"
                for index, ring in enumerate(ring_texts(polygon, f"%.{DECIMALS}f,%.{DECIMALS}f "))
                for side in ["inner" if index else "outer"]
            )
            file.write(
                f"<Placemark><name>{title}</name><styleUrl>#{'on' if max(rates) else 'off'}</styleUrl><ExtendedData>"
                f'<SchemaData schemaUrl="#zones">{data}</SchemaData></ExtendedData><Polygon>{rings}</Polygon>'
                "</Placemark>\n"
            )
        file.write("</Document></kml>\n")
    return plan.totals(fitted)
