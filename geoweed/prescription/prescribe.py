"""From a result to a prescription, its exports and its report."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from geoweed import storage
from geoweed.classes import tidy
from geoweed.errors import GeoweedError, StorageError, warn
from geoweed.fields import Outline, lone_field, read_boundary, read_exclusion, read_line
from geoweed.outputs import delivery
from geoweed.prescription.decide import check_products, make_plan
from geoweed.prescription.export import Export, write_exports
from geoweed.prescription.ground import Ground, lay_out
from geoweed.prescription.package import FILE_NAME, write_package
from geoweed.prescription.plan import Totals, UnfitForMachinesError, check_fit_for_machines
from geoweed.prescription.products import Product, find_unit
from geoweed.prescription.settings import FORMATS, MACHINE_FORMATS, ExportSettings, SpraySettings, exports_of
from geoweed.products.result import Result, open_result
from geoweed.report.page import Outcome, outcome_of, render
from geoweed.settings import one_or_more
from geoweed.vectors import Shapes

REPORT_NAME = "report.html"
BY_WORKFLOW, BY_HAND = "prescription", "prescription by hand"
"""Who asked for a prescription, as the group that its files are delivered in."""


@dataclass(frozen=True)
class Order:
    """All that a prescription is asked to be."""

    products: tuple[Product, ...]
    settings: SpraySettings
    exports: tuple[ExportSettings, ...]
    boundary: Outline | None
    exclusions: tuple[Outline, ...]
    line: Outline | None

    @classmethod
    def of(
        cls,
        products: Product | Sequence[Product] | None = None,
        boundary: Shapes | None = None,
        field: str | None = None,
        exclude: Shapes | Sequence[Shapes] | None = None,
        ab_line: Shapes | None = None,
        format: str | Sequence[str] | None = None,
        **options: Any,
    ) -> Order:
        """Check the keywords of `prescribe`, and read the files that they name."""
        products = one_or_more(products)
        given = {key: value for key, value in options.items() if value is not None}
        product, spray, export = (
            {part.name: given.pop(part.name) for part in fields(kind) if part.name in given}
            for kind in (Product, SpraySettings, ExportSettings)
        )
        if given:
            raise TypeError(f"prescribe() got an unexpected keyword argument {next(iter(given))!r}")
        if ab_line is not None and "heading_deg" in spray:
            raise GeoweedError("give a heading or an AB line, not both")
        main = [Product(**product)] if not products or set(product) - {"unit", "low_volume"} else []
        if not main and "unit" in product and {own.units for own in products} != {find_unit(product["unit"])}:
            raise GeoweedError(f"the unit {product['unit']} has no rate of its own: give each product its unit")
        if len({own.name for own in (*main, *products)}) < len(main) + len(products):
            raise GeoweedError("two products have the same name: give each its own `name`")
        for own in (*main, *products):
            own.check_for_slips()
        return cls(
            (*main, *products),
            SpraySettings(**spray),
            tuple(exports_of(format or (), **export)),
            None if boundary is None else read_boundary(boundary, field),
            tuple(map(read_exclusion, one_or_more(exclude))),
            None if ab_line is None else read_line(ab_line, field),
        )

    def check(self, has_boundary: bool) -> None:
        """`has_boundary` tells whether the result brings one."""
        if any(settings.format in MACHINE_FORMATS for settings in self.exports):
            check_fit_for_machines(has_boundary or self.boundary is not None, self.settings)

    def describe(self) -> str:
        """Text that changes whenever the order does."""
        outlines = [
            outline and (outline.shape.wkb_hex, outline.crs, outline.name)
            for outline in (self.boundary, self.line, *self.exclusions)
        ]
        return repr((self.products, self.settings, self.exports, outlines))


@dataclass(frozen=True)
class Prescription:
    """What `geoweed.prescribe` wrote."""

    location: str
    report: str
    totals: Totals
    outcome: Outcome
    exports: tuple[Export, ...]
    notes: tuple[str, ...]

    def __fspath__(self) -> str:
        return self.location


def prescribe(
    result: storage.Location | Result, out: storage.Location, *, overwrite: bool = False, **options: Any
) -> Prescription:
    """Write `prescription.gpkg`, `report.html` and any machine files into a folder.

    Args:
        options: The fields of `Product`, of which `rate` is the least to give; `products`, a list of more of them;
            the fields of `SpraySettings`; the files or GeoDataFrames `boundary`, `exclude` and `ab_line`, with
            `field` to choose among several; and `format`, with the options of `geoweed.export`.
    """
    order, result, field = Order.of(**options), open_result(result), options.get("field")
    if field and not order.boundary and not (result.boundary and tidy(result.boundary.name) == tidy(field)):
        if not order.line:
            raise lone_field(field)
        if result.boundary and result.boundary.name:
            warn(f"--field {field} chooses only the AB line: the field is {result.boundary.name}, as it was mapped.")
    written = fulfil(order, result, out, overwrite, BY_HAND)
    for note in written.notes:
        warn(note)
    return written


def withdraw(out: str) -> bool:
    """Remove a prescription that no longer holds. Returns False if it was edited, and so stays."""
    try:
        with delivery(out, overwrite=True, replaces=(*FORMATS, "prescription")):
            return True
    except StorageError:
        raise
    except GeoweedError:
        return False


def fulfil(order: Order, result: Result, out: storage.Location, overwrite: bool, group: str) -> Prescription:
    check_products(result, order.products)
    refusal = None
    with delivery(out, overwrite, replaces=FORMATS) as files:
        files.check(FILE_NAME)
        ground = Ground.of(
            result, *lay_out(result, order.settings, order.boundary, order.exclusions, order.line), order.settings
        )
        plan = make_plan(result, ground, order.products, order.settings)
        try:
            exports = write_exports(plan, order.exports, files)
        except UnfitForMachinesError as error:
            exports, refusal = [], error
        write_package(plan, files.folder / FILE_NAME)
        outcome = outcome_of(plan, ground)
        (files.folder / REPORT_NAME).write_text(render(result, ground, plan, outcome, exports), encoding="utf-8")
        files.claim(group)
    if refusal:
        raise GeoweedError(f"{refusal}, only {FILE_NAME} and its report: add --overwrite when you run it again")
    notes = tuple(outcome.notes(plan, exports))
    return Prescription(
        f"{files.out}/{FILE_NAME}", f"{files.out}/{REPORT_NAME}", plan.totals(), outcome, tuple(exports), notes
    )
