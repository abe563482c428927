"""ISO 11783-10 task sets, versions 3 and 4."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import shapely

from geoweed import __version__
from geoweed.errors import GeoweedError
from geoweed.jit import Array
from geoweed.prescription.formats.grids import RateGrid, rate_grid
from geoweed.prescription.formats.shapes import DECIMALS, in_degrees, ring_texts, within_limit, zones_in_degrees
from geoweed.prescription.plan import Plan, Totals
from geoweed.prescription.products import Product
from geoweed.prescription.settings import ExportSettings

FOLDER = "TASKDATA"
_DDI = {"L": ("0001", 10_000), "kg": ("0006", 100)}
"""The identifier of a rate, and its steps in 1 L/ha (mm³/m²) or 1 kg/ha (mg/m²)."""
_SAFE_ZONES = {"H": "Default", "I": "Position lost", "J": "Out of field"}
_FIRST_ZONE, _LAST_ZONE = len(_SAFE_ZONES), 254
_BOUNDARY, _TREATMENT = 1, 2
_POINT = f'<PNT A="2" C="%.{DECIMALS}f" D="%.{DECIMALS}f"/>\n'


def write(plan: Plan, settings: ExportSettings, out: Path) -> Totals:
    (folder := out / FOLDER).mkdir()
    boundary = in_degrees(np.array([plan.field.boundary]), plan.grid.crs)[0]
    root, field, task = _task_set(plan, settings)
    # There may be millions of points, so they are streamed into these places as text.
    geometry = [_polygons(boundary, _BOUNDARY, together=settings.isoxml_version == 3)]
    SubElement(field, "HERE")
    if settings.isoxml_kind == "polygons":
        fitted = within_limit(plan, settings.max_polygons)
        zones, totals = zones_in_degrees(fitted, plan.grid.crs), plan.totals(fitted)
        mixes, mix = np.unique(zones.rates, axis=0, return_inverse=True)
        for index, zone in enumerate(_zones(task, mixes, plan.products)):
            zone.insert(0, Element("HERE"))
            geometry.append(_polygons(zones.polygons[mix.ravel() == index], _TREATMENT))
    else:
        rates = rate_grid(plan, in_degrees=True)
        totals = rates.totals(plan)
        _write_grid(rates, settings.isoxml_kind == "grid2", task, plan.products, folder)
    indent(root)
    with (folder / "TASKDATA.XML").open("w", encoding="utf-8", newline="\n") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        for text, points in zip(tostring(root, "unicode").split("<HERE />"), [*geometry, ["\n"]], strict=True):
            file.write(text)
            file.writelines(points)
    return totals


def designator(text: str, otherwise: str) -> str:
    """At most 32 characters that XML can hold."""
    return " ".join(re.sub("[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text).split())[:32] or otherwise


def _task_set(plan: Plan, settings: ExportSettings) -> tuple[Element, Element, Element]:
    root = Element(
        "ISO11783_TaskData", VersionMajor=str(settings.isoxml_version), VersionMinor="3",
        ManagementSoftwareManufacturer="geoweed", ManagementSoftwareVersion=__version__, DataTransferOrigin="1",
    )  # fmt: skip
    # Some terminals hide a task that has no customer and farm.
    SubElement(root, "CTR", A="CTR1", B=designator(settings.customer, "Customer"))
    SubElement(root, "FRM", A="FRM1", B=designator(settings.farm, "Farm"), I="CTR1")
    name = designator(plan.field.name, "Field")
    field = SubElement(root, "PFD", A="PFD1", C=name, D=str(round(plan.field_ha * 1e4)), E="CTR1", F="FRM1")
    for number, product in enumerate(plan.products, 1):
        SubElement(root, "PDT", A=f"PDT{number}", B=designator(product.name, "Product"))
        shown = np.format_float_positional(1 / _steps(product), 9, trim="-", fractional=False)
        SubElement(root, "VPN", A=f"VPN{number}", B="0", C=shown, D="1", E=product.unit)
    task = SubElement(root, "TSK", A="TSK1", B=designator(f"Weeds {name}", ""), C="CTR1", D="FRM1", E="PFD1", G="1")
    for code, (attribute, title) in enumerate(_SAFE_ZONES.items()):
        task.set(attribute, str(code))
        _zone(task, code, np.zeros(len(plan.products)), plan.products).set("B", title)
    return root, field, task


def _steps(product: Product) -> float:
    return _DDI[product.units.amount][1] * product.units.per_hectare


def _zone(task: Element, code: int, rates: Array, products: tuple[Product, ...]) -> Element:
    zone = SubElement(task, "TZN", A=str(code))
    for number, (product, rate) in enumerate(zip(products, rates, strict=True), 1):
        SubElement(
            zone,
            "PDV",
            A=_DDI[product.units.amount][0],
            B=str(round(rate * _steps(product))),
            C=f"PDT{number}",
            E=f"VPN{number}",
        )
    return zone


def _zones(task: Element, mixes: Array, products: tuple[Product, ...]) -> list[Element]:
    if _FIRST_ZONE + len(mixes) > _LAST_ZONE + 1:
        raise GeoweedError(
            f"ISOXML has room for {_LAST_ZONE + 1 - _FIRST_ZONE} sets of rates, not {len(mixes)}: use "
            "--isoxml-kind grid2"
        )
    return [_zone(task, code, rates, products) for code, rates in enumerate(mixes, _FIRST_ZONE)]


def _write_grid(rates: RateGrid, of_values: bool, task: Element, products: tuple[Product, ...], folder: Path) -> None:
    grid, t = rates.grid, rates.grid.transform
    _zones(task, rates.mixes[:1] if of_values else rates.mixes, products)
    if of_values:
        table = np.rint(rates.mixes * [_steps(product) for product in products]).astype("<i4")
    else:
        table = (_FIRST_ZONE + np.arange(len(rates.mixes))).astype(np.uint8)
    with (folder / "GRD00001.bin").open("wb") as file:
        for row in rates.mix[::-1]:  # The first row is the southern one.
            file.write(table[row].tobytes())
        length = file.tell()
    attributes = {
        "A": f"{t.f + t.e * grid.height:.{DECIMALS}f}",
        "B": f"{t.c:.{DECIMALS}f}",
        "C": np.format_float_positional(-t.e),
        "D": np.format_float_positional(t.a),
        "E": str(grid.width),
        "F": str(grid.height),
        "G": "GRD00001",
        "H": str(length),
    }
    SubElement(task, "GRD", attributes | ({"I": "2", "J": str(_FIRST_ZONE)} if of_values else {"I": "1"}))


def _polygons(polygons: Iterable[shapely.Polygon], kind: int, together: bool = False) -> Iterator[str]:
    """Version 3 has one PLN for a field in several parts, and version 4 one for each."""
    for group in [polygons] if together else ([polygon] for polygon in polygons):
        yield f'<PLN A="{kind}">\n'
        for polygon in group:
            for index, ring in enumerate(ring_texts(polygon, _POINT, latitude_first=True)):
                yield f'<LSG A="{2 if index else 1}">\n{ring}</LSG>\n'
        yield "</PLN>\n"
