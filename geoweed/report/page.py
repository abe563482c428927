"""The report: one HTML file that a farmer can check, with nothing to fetch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from affine import Affine
from PIL import Image

from geoweed import storage, vectors
from geoweed.classes import with_role
from geoweed.errors import GeoweedError
from geoweed.imagery import burn
from geoweed.imagery.grid import Grid
from geoweed.jit import Array
from geoweed.outputs import relist
from geoweed.prescription import frame
from geoweed.prescription.export import Export, shortfalls
from geoweed.prescription.ground import Ground, grown, lay_out
from geoweed.prescription.package import note_outdated, read_package
from geoweed.prescription.plan import ZONE_COLOURS, Plan
from geoweed.prescription.products import targets_of
from geoweed.prescription.settings import SpraySettings
from geoweed.products import pictures
from geoweed.products.result import Result, open_result
from geoweed.report.html import data_url, fill

_MAP_PX = 3000
_SMALLEST_PLANT_PX = 4


@dataclass(frozen=True)
class Outcome:
    """What a prescription should achieve, by the model's own probabilities."""

    field_ha: float
    sprayed_share: float
    weeds_covered: float
    weeds_left: int
    """Sure weeds that get no product for their species."""
    unknown_ha: float
    unknown_sprayed_ha: float

    def notes(self, plan: Plan, exports: Sequence[Export]) -> list[str]:
        """All that there is to say of a prescription, on the console and in its report."""
        notes = plan.notes
        if plan.settings.non_selective and self.weeds_left:
            notes.append(
                f"{self.weeds_left:,} weeds had to be left: they stand too close to the crop, or on unknown or "
                "excluded ground."
            )
        if self.weeds_left and not self.sprayed_share:
            notes.append(f"Nothing is sprayed, though there are {self.weeds_left:,} weeds: check the threshold.")
        return notes + shortfalls(plan, exports)


def outcome_of(plan: Plan, ground: Ground) -> Outcome:
    weeds, zones = ground.weeds, plan.zones
    species, counted = list(set(weeds.species)), ground.inside[weeds.cell]
    treated, sprayed = np.zeros(len(counted), bool), np.zeros_like(ground.inside)
    for targets, rates in zip(targets_of(plan.products, species), zones.rates.T, strict=True):
        on = zones.polygons[rates > 0]
        own = burn.touched(on, np.ones(len(on)), ground.grid, plan.grid.crs, 0.01) > 0
        treated |= own[weeds.cell] & np.isin(weeds.species, targets)
        sprayed |= own
    return Outcome(
        field_ha=plan.field_ha,
        sprayed_share=plan.totals().sprayed_ha / plan.field_ha,
        weeds_covered=weeds.share_of(treated, counted),
        weeds_left=int((weeds.is_sure & counted & ~treated).sum()),
        unknown_ha=ground.unknown_share * plan.field_ha,
        unknown_sprayed_ha=ground.unknown_share_in(sprayed) * plan.field_ha,
    )


def write_report(
    result: storage.Location | Result,
    out: storage.Location,
    prescription: storage.Location | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write the report of a result, and of a prescription made from it, edited or not."""
    result = open_result(result)
    storage.refuse_existing(out, overwrite)
    if storage.exists(out) and b'name="generator" content="geoweed' not in storage.read(out)[:1000]:
        raise GeoweedError(f"{storage.redact(out)} is not a geoweed report, so it is never replaced: name another file")
    if prescription is None:
        page = render(result, Ground.of(result, *lay_out(result, SpraySettings(), None, (), None), SpraySettings()))
    else:
        plan = read_package(prescription)
        if plan.fingerprint != result.summary["fingerprint"]:
            raise GeoweedError(
                f"{storage.redact(prescription)} was made from another result than {storage.redact(result.location)}"
            )
        ground = Ground.of(result, plan.field, plan.grid, plan.settings)
        page = render(result, ground, plan, outcome_of(plan, ground))
    storage.write(out, page)
    if prescription is not None:
        relist(out, plan.source)
        note_outdated(prescription, plan)


def render(
    result: Result,
    ground: Ground,
    plan: Plan | None = None,
    outcome: Outcome | None = None,
    exports: Sequence[Export] = (),
) -> str:
    summary, settings = result.summary, plan.settings if plan else SpraySettings()
    areas, counts = summary["areas_m2"], summary["plants"]
    always = grown(ground.unknown, settings.error_m, settings.cell_m) & settings.sprays_unknown
    sprayed, covered = ground.weeds.curve(ground.allowed, always, int(ground.inside.sum()))
    return fill(
        "report.html",
        title=ground.field.name or storage.name_of((summary["image"]["locations"] or [result.location])[0]),
        notes=[*summary["notes"], *(outcome.notes(plan, exports) if plan and outcome else [])],
        areas=areas,
        counts=counts,
        species=with_role(result.classes, "weed"),
        plan=plan,
        settings=settings,
        outcome=outcome,
        mixes=_mixes(plan) if plan else [],
        exports=exports,
        map=_map(result, ground, plan, settings),
        curve=" ".join(f"{100 * x:.2f},{100 - 100 * y:.2f}" for x, y in zip([0, *sprayed], [0, *covered], strict=True)),
        thumbnails=summary["thumbnails"],
        sheet=data_url(storage.read(result.file("pictures/plants.jpg")), "jpeg"),
        thumbnail_px=pictures.THUMBNAIL_PX,
        smallest_cm=100 * _SMALLEST_PLANT_PX * max(result.grid.pixel_size_m, summary["model"]["pixel_m"]),
        canopy=(areas["crop"] + areas["protect"]) / max(areas["imaged"], 1e-9),
        model=summary["model"]["hash"][:12],
    )


def _mixes(plan: Plan) -> list[dict[str, Any]]:
    """Each product's totals beside a blanket spray of all that may be sprayed."""
    rows = []
    blanket_ha = shapely.area(plan.zones.polygons[plan.zones.reasons != "excluded"]).sum() * plan.ground_scale / 1e4
    for product, row, own in zip(plan.products, plan.totals().products, plan.zones.rates.T, strict=True):
        blanket = blanket_ha * product.top_rate * product.units.per_hectare
        saving = 1 - row["mix"] / blanket if blanket else 0
        money = None if product.price is None else saving * blanket_ha * product.price
        rates = ", ".join(f"{rate:g}" for rate in np.unique(own[own > 0])) or "0"
        rows.append(row | {"rate": f"{rates} {product.unit}", "blanket": blanket, "saving": saving, "money": money})
    return rows


def _map(result: Result, ground: Ground, plan: Plan | None, settings: SpraySettings) -> dict[str, Any]:
    """Layers in metres from the north-west corner, with y down as in SVG."""
    crs = ground.grid.crs
    west, south, east, north = ground.field.boundary.bounds

    def placed(grid: Grid, shift: Sequence[float] = (0, 0)) -> dict[str, Any]:
        x, y = vectors.reproject_xy(grid.corners()[[0, 1, 3]].T, grid.crs, crs)
        origin, right, down = np.column_stack([x + shift[0] - west, north - y - shift[1]])
        matrix = [*(right - origin) / grid.width, *(down - origin) / grid.height, *origin]
        return {"width": grid.width, "height": grid.height, "matrix": " ".join(f"{value:.9g}" for value in matrix)}

    step = result.summary["overview_step"]
    overview = placed(result.grid.coarsened(step, step), settings.shift_m)
    layers = [
        overview | {"name": "image", "url": data_url(storage.read(result.file("pictures/field.jpg")), "jpeg")},
        overview | {"name": "weeds", "url": data_url(storage.read(result.file("pictures/weeds.png")), "png")},
    ]
    if plan:
        grid, kinds = _zone_picture(plan)
        image = Image.fromarray(kinds)
        image.putpalette(np.array([(0, 0, 0, 0), *ZONE_COLOURS.values()], np.uint8).tobytes(), "RGBA")
        layers.insert(1, placed(grid) | {"name": "zones", "url": data_url(pictures.encoded(image, "png"), "png")})
    rings = shapely.get_rings(
        vectors.polygons_of(ground.field.boundary.simplify(max(east - west, north - south) / _MAP_PX))
    )
    outline = "".join("M" + "L".join(f"{x - west:.2f} {north - y:.2f}" for x, y in ring.coords) + "Z" for ring in rings)
    legend = {name: f"rgb{colour[:3]}" for name, colour in ZONE_COLOURS.items()}
    return {"width": east - west, "height": north - south, "layers": layers, "outline": outline, "legend": legend}


def _zone_picture(plan: Plan) -> tuple[Grid, Array]:
    """Kinds of zone, numbered as `ZONE_COLOURS` from 1, on cells that divide or gather the machine's."""
    fit = _MAP_PX / max(plan.grid.window.shape)
    scale = 1 / min(int(fit), 8) if fit >= 1 else 1 / fit
    grid = frame.covering(plan.grid.corners(), plan.grid.transform @ Affine.scale(scale), plan.grid.crs)
    zones = plan.zones
    kind = np.select([zones.reasons == "excluded", zones.reasons == "unknown", zones.rates.any(axis=1)], [3, 2, 1])
    return grid, burn.at_centres(zones.polygons[kind > 0], kind[kind > 0], grid, grid.crs).clip(0, 3).astype(np.uint8)
