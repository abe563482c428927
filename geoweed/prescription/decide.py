"""Deciding where to spray, and how much."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from geoweed.classes import with_role
from geoweed.errors import GeoweedError
from geoweed.imagery import burn
from geoweed.jit import Array
from geoweed.prescription.ground import Ground, cell_polygons, grown
from geoweed.prescription.plan import Plan
from geoweed.prescription.products import Product, species_of_products
from geoweed.prescription.settings import SpraySettings
from geoweed.products.result import Result

MAX_MIXES = 10_000


def check_products(result: Result, products: Sequence[Product]) -> list[list[str]]:
    """Returns the species that each is for."""
    if not any(product.top_rate for product in products):
        raise GeoweedError("there is nothing to spray: give a rate, as in --rate 200")
    if result.summary["plants"] is None and any(product.by == "density" for product in products):
        raise GeoweedError(
            f"pixels of {100 * result.grid.pixel_size_m:.3g} cm are too coarse to count plants, so there is no "
            "density to set a threshold on: use --by cover"
        )
    return species_of_products(products, [entry.name for entry in with_role(result.classes, "weed")])


def make_plan(result: Result, ground: Ground, products: Sequence[Product], settings: SpraySettings) -> Plan:
    species = check_products(result, products)
    applied = [(product, own) for product, own in zip(products, species, strict=True) if product.top_rate]
    unknown = ground.unknown
    if settings.sprays_unknown or settings.non_selective:
        unknown = grown(unknown, settings.error_m, settings.cell_m)
    # A cell's label has a digit for each product's level, and a last bit for unknown ground.
    labels, tables = np.zeros(ground.grid.window.shape, np.int32), []
    for product, own in applied:
        tables.append(rates := np.unique([0, *(rate for _, rate in product.levels)]))
        if len(rates) > 255 or np.prod([len(table) for table in tables]) > MAX_MIXES:
            raise GeoweedError(f"the products and steps make over {MAX_MIXES:,} combinations of rates: use fewer steps")
        wanted = _rates(result, ground, product, own, settings.sensitivity)
        level = burn.paint_boxes(ground.weeds.spots, np.searchsorted(rates, wanted), labels.shape)
        if settings.sprays_unknown or settings.non_selective:
            level[unknown] = len(rates) - 1 if settings.sprays_unknown else 0
        labels *= len(rates)
        labels += level
    labels *= 2
    labels += unknown
    mixes = np.stack(np.meshgrid(*tables, indexing="ij"), axis=-1).reshape(-1, len(tables)).repeat(2, axis=0)
    reasons = np.where(np.arange(len(mixes)) % 2, "unknown", np.where(mixes.any(axis=1), "weeds", "clean")).astype(
        object
    )
    field = ground.field
    if settings.non_selective:
        # There may be crop on unknown ground, so no later merging or editing may spray it.
        barred = cell_polygons(unknown, ground.grid)
        kinds = np.append(field.exclusion_kinds, ["unknown"] * len(barred))
        field = replace(field, exclusions=np.append(field.exclusions, barred), exclusion_kinds=kinds)
    zones = field.zones_of(labels, mixes.astype(float), reasons, ground.grid)
    kept = tuple(product for product, _ in applied)
    return Plan(zones, field, kept, settings, ground.grid, ground.unknown_share, result.summary["fingerprint"])


def _rates(result: Result, ground: Ground, product: Product, species: Sequence[str], sensitivity: float) -> Array:
    """The rate that each plant calls for."""
    weeds = ground.weeds
    targeted = np.isin(weeds.species, species) | weeds.holding(species, result)
    amounts, rates = np.array(product.levels, float).T
    pressure = weeds.pressure(targeted, product.by) if product.by else np.zeros(len(targeted))
    return np.asarray(
        np.append(0, rates)[np.searchsorted(amounts, pressure * 1.0001, "right")]
        * (targeted & weeds.surest(sensitivity, ground.allowed))
    )
