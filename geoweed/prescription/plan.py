"""A prescription in memory: zones with their rates, and all that an export must respect."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from geoweed import vectors
from geoweed.errors import GeoweedError
from geoweed.imagery import burn
from geoweed.imagery.grid import Grid
from geoweed.jit import Array
from geoweed.outputs import Place
from geoweed.prescription.products import GALLON_L, Product
from geoweed.prescription.settings import MOST_UNKNOWN, RTK_M, SpraySettings

BLOCK_CELLS = 256
"""Zones are cut on a grid of this many cells. One clean zone with a million holes would stall any program."""
SLIVER_M2 = 1e-6
ZONE_COLOURS = {"sprayed": (0, 120, 255, 90), "unknown": (255, 200, 0, 150), "excluded": (30, 30, 30, 160)}


@dataclass(frozen=True)
class Zones:
    polygons: Array
    rates: Array
    """(zones, products), each in its product's unit."""
    reasons: Array
    """`weeds`, `unknown`, `clean` or `excluded`."""

    def __len__(self) -> int:
        return len(self.polygons)

    def take(self, chosen: Any) -> Zones:
        return Zones(self.polygons[chosen], self.rates[chosen], self.reasons[chosen])

    def clipped(self, area: Any) -> Zones:
        shapely.prepare(area)
        inside = shapely.contains_properly(area, self.polygons)
        cut = np.flatnonzero(~inside & shapely.intersects(area, self.polygons))
        return Zones.joined(
            [self.take(inside), self.take(cut).reshaped(shapely.intersection(self.polygons[cut], area))]
        )

    def reshaped(self, shapes: Array) -> Zones:
        """Each zone's rates on the polygons of a new shape."""
        parts, outer = shapely.get_parts(shapes, return_index=True)
        parts, inner = shapely.get_parts(parts, return_index=True)
        kept = shapely.area(parts) > SLIVER_M2
        return Zones(parts[kept], self.rates[outer[inner[kept]]], self.reasons[outer[inner[kept]]])

    @classmethod
    def unsprayed(cls, area: Any, products: int, reason: str) -> Zones:
        return cls(np.array([area]), np.zeros((1, products)), np.array([reason], object)).reshaped(np.array([area]))

    @classmethod
    def joined(cls, parts: Sequence[Zones]) -> Zones:
        return cls(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in ("polygons", "rates", "reasons"))
        )


@dataclass(frozen=True)
class Field:
    """Shapes are in the CRS of the machine's grid."""

    name: str
    boundary: Any
    is_drawn: bool
    """False where the boundary is only the mosaic's footprint."""
    exclusions: Array
    """Polygons, setbacks included."""
    exclusion_kinds: Array

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.exclusions)

    def split(self, area: Any) -> tuple[Any, Any]:
        """The field's part of an area: what may be sprayed, and what is excluded."""
        shapely.prepare(self.boundary)
        inside = (
            area if self.boundary.contains(area) else shapely.multipolygons(vectors.polygons_of(self.boundary & area))
        )
        near = self.exclusions[self._tree.query(area)]
        if not len(near):
            return inside, shapely.Polygon()
        barred = shapely.union_all(near)
        return inside - barred, inside & barred

    def zones_of(
        self, labels: Array, rates: Array, reasons: Array, grid: Grid, block_cells: int = BLOCK_CELLS
    ) -> Zones:
        """Zones that cover the field, from cells that index tables of rates and reasons. Exclusions are cut exactly."""
        parts = [Zones.unsprayed(shapely.Polygon(), rates.shape[1], "")]
        for block in grid.window.tiles(block_cells):
            area = grid.on_ground(block.box)
            allowed, barred = self.split(area)
            if not allowed.is_empty:
                polygons, label = burn.outlines(labels, grid, block)
                zones = Zones(polygons, rates[label], reasons[label])
                parts.append(zones if allowed is area else zones.clipped(allowed))
            parts.append(Zones.unsprayed(barred, rates.shape[1], "excluded"))
        return Zones.joined(parts)

    def barred_cells(self, grid: Grid, crs: str | None) -> Array:
        """Cells whose centre is off the field, or that reach at all into an exclusion or a hole."""
        outer = vectors.polygons_of(self.boundary)
        strict = np.concatenate([self.exclusions, vectors.polygons_of(holes_of(self.boundary))])
        barred = burn.at_centres(outer, np.ones(len(outer)), grid, crs) == 0
        return np.asarray(
            barred | (burn.touched(strict, np.ones(len(strict)), grid, crs, 1e-4) > 0) if len(strict) else barred
        )


def holes_of(boundary: Any) -> Any:
    return shapely.union_all(shapely.polygons(shapely.get_exterior_ring(vectors.polygons_of(boundary)))) - boundary


@dataclass(frozen=True)
class Totals:
    """What a map applies. Amounts are in each product's L or kg."""

    sprayed_ha: float
    products: tuple[dict[str, Any], ...]

    @classmethod
    def of(cls, area_m2: Array, rates: Array, products: Sequence[Product]) -> Totals:
        """From areas and their (areas, products) rates."""
        rows = []
        for product, own in zip(products, rates.T, strict=True):
            mix = float(area_m2 @ own) / 1e4 * product.units.per_hectare
            dose = mix * product.dose / product.top_rate if product.dose else None
            hectares = float(area_m2[own > 0].sum()) / 1e4
            units = {"unit": product.units.amount, "rate_unit": product.unit}
            rows.append({"name": product.name, "hectares": hectares, "mix": mix, "product": dose} | units)
        return cls(float(area_m2[rates.any(axis=1)].sum()) / 1e4, tuple(rows))

    def __str__(self) -> str:
        amounts = (
            f"{amount(row['mix'], row)} of {row['name']} mix"
            + (f" ({amount(row['product'], row)} of product)" if row["product"] is not None else "")
            for row in self.products
        )
        return f"{figure(self.sprayed_ha)} ha sprayed, {', '.join(amounts)}"


def amount(value: float, row: Mapping[str, Any]) -> str:
    """Of a product in `Totals`. One that is sprayed by the gallon is mixed by it."""
    return f"{figure(value)} {row['unit']}" + f" or {figure(value / GALLON_L)} gal" * (row["rate_unit"] == "gal/ac")


def figure(value: float) -> str:
    """Four significant digits, and never an exponent."""
    return (
        f"{value:.0f}"
        if abs(value) >= 1000
        else np.format_float_positional(value, 4, unique=False, fractional=False, trim="-")
    )


@dataclass(frozen=True)
class Plan:
    zones: Zones
    field: Field
    products: tuple[Product, ...]
    settings: SpraySettings
    grid: Grid
    """The machine's cells, in a metric CRS."""
    unknown_share: float
    fingerprint: str
    """Of the result that it was made from."""
    spared: Zones | None = None
    """Where an analyst has taken a product away, or deleted a zone. Merging must not give it back."""
    mended: tuple[str, ...] = ()
    """Notes on what an analyst's edits left open."""

    def alone(self, product: int) -> Plan:
        def own(zones: Zones) -> Zones:
            return replace(zones, rates=zones.rates[:, [product]])

        spared = own(self.spared.take(self.spared.rates[:, product] == 0)) if self.spared else None
        return replace(self, zones=own(self.zones), products=(self.products[product],), spared=spared)

    def totals(self, zones: Zones | None = None) -> Totals:
        zones = self.zones if zones is None else zones
        return Totals.of(shapely.area(zones.polygons) * self.ground_scale, zones.rates, self.products)

    @property
    def notes(self) -> list[str]:
        """What was assumed, or looks odd."""
        notes = list(self.mended)
        if self.settings.assumes_rtk:
            notes.append(
                f"The mosaic is assumed to be placed by RTK, to {RTK_M} m. If it is not, give --position-error."
            )
        if not self.field.is_drawn:
            notes.append("There is no boundary, so the zones cover all that was imaged. Machine files need --boundary.")
        if self.unknown_share > 0.01:
            fate = "sprayed" if self.settings.sprays_unknown else "skipped"
            notes.append(
                f"{self.unknown_share:.0%} of the field is unknown ground, not imaged or not judged, and is {fate}."
            )
        for product, rates in zip(self.products, self.zones.rates.T, strict=True):
            edited = np.setdiff1d(rates, [rate for _, rate in product.levels])
            if low := [rate for rate in edited if product.looks_like_dose(rate)]:
                notes.append(
                    f"A zone has {low[0]:g} {product.unit} of {product.name}, which looks like a dose of product. "
                    "Rates are of tank mix."
                )
        return notes

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256(self.zones.rates.tobytes())
        for shapes in (self.zones.polygons, self.field.boundary, self.field.exclusions):
            digest.update(np.append(shapely.bounds(shapes), shapely.area(shapes)).tobytes())
        return digest.hexdigest()

    @property
    def source(self) -> str:
        """Changes with any edit that files made from it would show."""
        return f"{self.checksum} {[(own.name, own.unit, float(own.dose or 0)) for own in self.products]}"

    @property
    def place(self) -> Place:
        outline = vectors.reproject(self.field.boundary, self.grid.crs, vectors.WGS84)
        return Place(self.field.name, outline, self.field.is_drawn)

    @property
    def ground_scale(self) -> float:
        """Square metres of ground for each square metre of the projection."""
        return self.grid.pixel_size_m**2 / abs(self.grid.transform.determinant)

    @property
    def field_ha(self) -> float:
        return float(self.field.boundary.area) * self.ground_scale / 1e4


class UnfitForMachinesError(GeoweedError):
    """The prescription is good enough to look at, but not to spray by."""


def check_fit_for_machines(has_boundary: bool, settings: SpraySettings, unknown_share: float = 0) -> None:
    if not has_boundary:
        raise UnfitForMachinesError(
            "machine files need a field boundary, as a mosaic's edge takes in hedges and the neighbour's field: "
            "prescribe with --boundary FILE. No machine file was written"
        )
    if settings.assumes_rtk:
        raise UnfitForMachinesError(
            "machine files need to know how far off the mosaic may be: prescribe with --position-error rtk, "
            "--position-error METRES (often 2 to 5 without RTK) or --buffer METRES. No machine file was written"
        )
    if unknown_share > MOST_UNKNOWN and settings.unknown is None and not settings.non_selective:
        raise UnfitForMachinesError(
            f"{unknown_share:.0%} of the field was not imaged or could not be judged: prescribe with --unknown spray "
            "or --unknown skip. No machine file was written"
        )
