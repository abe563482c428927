import os
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import geopandas
import numpy as np
import pyproj
import pytest
import shapely

import geoweed
from geoweed import GeoweedError, Product
from geoweed.classes import assign_roles
from geoweed.errors import GeoweedWarning
from geoweed.prescription.products import species_of_products
from tests import servers
from tests.helpers import CROP, DOCK, FAINT, GRASS, NORTH, ODD, TREE, UTM, WEST, bare, painted_result, put, write_shapes
from tests.prescription.readers import litres, read_export, sprayed


def point(south, east):
    return shapely.Point(WEST + east, NORTH - south)


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    """A lone weed, a faint one, one beside the crop, a dense stand, odd ground, and a gap in the image."""
    folder, codes = tmp_path_factory.mktemp("field"), bare(20, 20)
    for code, south, east, side in [
        (DOCK, 2, 2, 0.05),
        (FAINT, 2, 6, 0.05),
        (CROP, 6, 2, 0.5),
        (GRASS, 6.1, 2.55, 0.05),
        (ODD, 14, 2, 3),
        (0, 14, 14, 3),
    ]:
        put(codes, code, south, east, side)
    for south, east in np.mgrid[6:8:0.25, 12:14:0.25].reshape(2, -1).T:
        put(codes, DOCK, south, east, 0.1)
    return painted_result(folder, codes), write_shapes(
        folder / "edge.gpkg", [point(10, 10).buffer(10, cap_style="square")]
    )


@pytest.fixture
def zones(field, tmp_path):
    def make(**options):
        written = geoweed.prescribe(
            field[0],
            tmp_path / "rx",
            overwrite=True,
            **({} if {"steps", "products"} & set(options) else {"rate": 200}) | options,
        )
        return geopandas.read_file(written.location, layer=0)

    return make


def rate_at(zones, south, east):
    return zones[zones.intersects(point(south + 0.02, east + 0.02))].rate.max()


def test_sensitivity_decides_about_doubtful_weeds(zones):
    assert rate_at(zones(sensitivity=1), 2, 6) == 200 and rate_at(zones(sensitivity=0.9), 2, 6) == 0


def test_excluded_weeds_do_not_fill_the_share_to_cover(zones, tmp_path):
    stand = write_shapes(tmp_path / "stand.gpkg", [point(7, 13).buffer(1.5, cap_style="square")])
    assert rate_at(zones(sensitivity=0.98), 2, 6) == 0
    assert rate_at(zones(sensitivity=0.98, exclude=stand), 2, 6) == 200


@pytest.mark.parametrize("weeds", [("weed_dock", "weed_grass"), ("weed_grass", "weed_dock")])
def test_a_weed_that_touches_another_species_gets_its_own_product(tmp_path, weeds):
    classes = assign_roles(["soil", "crop", *weeds, "tree"], {"tree": "protect"}, keep_order=True)
    codes = put(put(put(bare(6, 6), DOCK, 1, 1, 0.3), GRASS, 1.1, 1.3, 0.1), DOCK, 4, 4, 0.3)
    result = painted_result(tmp_path, codes, classes=classes)
    assert set(result.plants.species) == {"weed_dock"}
    products = [Product(200, "Graminicide", species="weed_grass"), Product(0, species="weed_dock")]
    zones = geopandas.read_file(geoweed.prescribe(result, tmp_path / "rx", products=products).location, layer=0)
    assert rate_at(zones, 1.1, 1.3) == 200 and rate_at(zones, 4.1, 4.1) == 0


def test_a_field_with_no_file_to_choose_it_from_is_refused(zones):
    with pytest.raises(GeoweedError, match="--boundary"):
        zones(field="North")


def test_merging_never_sprays_what_was_deleted(zones, field, tmp_path):
    edited, hole = zones(boundary=field[1], buffer_m=0.2), point(7, 13).buffer(0.5, cap_style="square")
    edited.assign(geometry=edited.difference(hole)).to_file(package := tmp_path / "rx/prescription.gpkg", layer="zones")
    geoweed.export(package, tmp_path / "stick", "shapefile", max_polygons=4)
    found = read_export(tmp_path / "stick").to_crs(UTM)
    assert len(found) <= 4 and (sprayed(found, UTM) & hole).area < 0.01 and rate_at(found, 6.1, 12.1) == 200


@pytest.mark.parametrize("form", ["shapefile", "geojson"])
def test_merging_never_gives_back_one_of_several_products(zones, field, tmp_path, form):
    products = [Product(200, "A", species="weed_dock"), Product(100, "B", species=["weed_dock", "weed_grass"])]
    edited = zones(boundary=field[1], buffer_m=0.2, products=products)
    edited.loc[stand := edited.intersects(point(7, 13)), "rate_2"] = 0
    edited.to_file(package := tmp_path / "rx/prescription.gpkg", layer="zones")
    (export,) = geoweed.export(package, tmp_path / "stick", form, max_polygons=3)
    files = [
        geopandas.read_file(tmp_path / "stick" / name).to_crs(UTM)
        for name in export.files
        if name.endswith((".shp", ".geojson"))
    ]
    first, second = (
        files if form == "shapefile" else (files[0].assign(rate=files[0][key]) for key in ("rate_1", "rate_2"))
    )
    assert len(second) <= 3 and rate_at(first, 7, 13) == 200 and rate_at(second, 2, 2) == 100
    assert (sprayed(second, UTM) & edited[stand].union_all()).area < 0.01


@pytest.mark.parametrize("cell_m", [0.1, 0.25, 1, 3])
def test_a_threshold_means_the_same_for_any_machine(zones, cell_m):
    found = zones(by="density", threshold=10, cell_m=cell_m)
    assert (rate_at(found, 2, 2), rate_at(found, 7, 13)) == (0, 200)
    assert rate_at(zones(by="density", threshold=0.6, cell_m=cell_m), 2, 2) == 200


@pytest.mark.parametrize("crs", ["EPSG:2053", "EPSG:2065"])
def test_a_shift_goes_east_and_north_where_axes_do_not(tmp_path, crs):
    area = pyproj.CRS(crs).area_of_use
    middle = shapely.box(*area.bounds).centroid
    west, north = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(middle.x, middle.y)
    result = painted_result(tmp_path, put(bare(12, 12), DOCK, 6, 6), crs=crs, west=west, north=north)
    zones = geopandas.read_file(geoweed.prescribe(result, tmp_path / "rx", rate=200, shift_m=(2, 3)).location, layer=0)
    start, end = result.plants.to_crs(4326).geometry[0], sprayed(zones, 4326).centroid
    bearing, _, metres = pyproj.Geod(ellps="WGS84").inv(start.x, start.y, end.x, end.y)
    assert metres * np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))]) == pytest.approx(
        [2, 3], abs=0.2
    )


def test_a_grid_that_leaves_weeds_beside_an_exclusion_says_so(field, tmp_path):
    options = {"rate": 200, "boundary": field[1], "buffer_m": 0.2, "format": "geotiff"}
    assert not any("less ground" in note for note in geoweed.prescribe(field[0], tmp_path / "a", **options).notes)
    written = geoweed.prescribe(field[0], tmp_path / "b", cell_m=3, boundary_setback_m=0.3, **options)
    assert "less ground" in written.notes[-1] and "less ground" in Path(written.report).read_text()


def test_the_setback_holds_round_a_protected_class(tmp_path):
    result = painted_result(tmp_path, put(put(bare(10, 10), DOCK, 1, 1, 8), TREE, 4.5, 4.5, 1))
    zones = geopandas.read_file(geoweed.prescribe(result, tmp_path / "rx", rate=200, setback_m=1).location, layer=0)
    assert 1.2 <= sprayed(zones, UTM).distance(point(5, 5).buffer(0.5, cap_style="square")) < 1.8


def test_a_walked_ring_excludes_its_inside(zones, tmp_path):
    ring = shapely.get_coordinates(point(7, 13).buffer(3, quad_segs=40))
    walk = write_shapes(tmp_path / "walk.geojson", [shapely.LineString(ring[:-2])], to_crs=4326)
    assert rate_at(zones(exclude=walk, setback_m=0.5), 7, 13) == 0
    halves = write_shapes(tmp_path / "two.gpkg", [shapely.LineString(ring[:81]), shapely.LineString(ring[80:])])
    with pytest.warns(GeoweedWarning) as warned:
        zones(exclude=halves, setback_m=0.5)
    assert "ring 20 m²" in str(warned[0].message)


def test_a_small_weed_gets_its_margin_and_the_least_spot(zones):
    assert sprayed(zones(position_error_m=1, buffer_m=0.5), UTM).contains(point(2.025, 2.025).buffer(1.5))
    west, south, east, north = (
        sprayed(zones(buffer_m=0, min_length_m=2, heading_deg=90), UTM) & point(2, 2).buffer(1.8)
    ).bounds
    assert east - west >= 2 and north - south < 0.6


def test_an_ab_line_turns_the_cells(zones, tmp_path):
    line = write_shapes(tmp_path / "ab.geojson", [shapely.LineString([point(20, 0), point(0, 20)])], to_crs=4326)
    spot = sprayed(zones(ab_line=line), UTM) & point(2, 2).buffer(1.5)
    steps = np.diff(shapely.get_coordinates(spot), axis=0)
    assert np.abs(steps[:, 0]) == pytest.approx(np.abs(steps[:, 1]), abs=1e-3)


def test_a_shift_moves_the_weeds_and_not_the_boundary(zones, field):
    moved = zones(shift_m=(1, -2), boundary=field[1], sensitivity=0.9, unknown="skip")
    assert (
        rate_at(moved, 4, 3) == 200
        and rate_at(moved, 2, 2) == 0
        and moved[moved.intersects(point(1, 9))].reason.item() == "unknown"
    )
    assert moved.total_bounds == pytest.approx([WEST, NORTH - 20, WEST + 20, NORTH], abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [{"by": "density", "steps": [(0.1, 100), (10, 250)]}, {"by": "cover", "steps": [(0.001, 100), (0.1, 250)]}],
)
def test_variable_rates(zones, options):
    found = zones(**options)
    assert (rate_at(found, 2, 2), rate_at(found, 7, 13), rate_at(found, 10, 8)) == (100, 250, 0)
    assert rate_at(zones(by=options["by"], threshold=options["steps"][1][0]), 2, 2) == 0


def test_unknown_ground_is_not_clean_ground(zones):
    default, skipped = zones(), zones(unknown="skip")
    assert [rate_at(found, 15, east) for found in (default, skipped) for east in (3, 15)] == [200, 200, 0, 0]
    assert default[default.reason == "unknown"].area.sum() == pytest.approx(2 * 3.6**2, rel=0.2)


def test_a_non_selective_product_spares_the_crop(field, tmp_path):
    with pytest.warns(geoweed.GeoweedWarning, match="1 weeds had to be left"):
        geoweed.prescribe(
            field[0], tmp_path, rate=200, boundary=field[1], position_error_m="rtk", non_selective=True, format="isoxml"
        )
    on = sprayed(read_export(tmp_path), UTM)
    assert on.distance(point(6.25, 2.25).buffer(0.25, cap_style="square")) >= 0.19
    assert on.contains(point(2, 2)) and not on.intersects(point(15, 3))
    geoweed.export(tmp_path, tmp_path / "merged", "shapefile", max_polygons=4)
    assert not sprayed(read_export(tmp_path / "merged"), UTM).intersects(point(15.5, 3.5).buffer(1.5))


def test_setbacks(zones, field, tmp_path):
    well = write_shapes(tmp_path / "well.gpkg", [point(7, 13)])
    on = sprayed(zones(exclude=well, setback_m=0.6, boundary=field[1], boundary_setback_m=2.1), UTM)
    assert 0.6 <= on.distance(point(7, 13)) < 0.62 and on.bounds[0] >= WEST + 2.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": -5}, "rate must be"),
        ({"rate": 2e6}, "rate must be"),
        ({"rate": float("nan")}, "rate must be"),
        ({"rate": 1.5}, "looks like a dose"),
        ({"dose": 300}, "dose"),
        ({"unit": "pints"}, "not a known unit"),
        ({"products": [Product(100, "A", species="dandelion")]}, "no weed species 'dandelion'"),
        ({"products": [Product(100, "A", species="weed_dock")]}, "no product is for weed_grass"),
        ({"products": [Product(20, "A")], "unit": "gal/ac"}, "give each product its unit"),
    ],
)
def test_wrong_orders_are_refused(zones, tmp_path, options, message):
    with pytest.raises(GeoweedError, match=message):
        zones(**options)
    assert not (tmp_path / "rx").exists()


def test_boundaries_that_will_not_do(zones, field, tmp_path):
    two = write_shapes(tmp_path / "two.gpkg", [point(10, 18).buffer(10), point(900, 0).buffer(9)], Name=["Home", "Far"])
    for options, message in [
        ({"format": "isoxml", "position_error_m": "rtk"}, "need a field boundary"),
        ({"boundary": two}, "--field"),
        ({"boundary": two, "field": "far"}, "misses"),
        ({"boundary": field[1], "format": "dji"}, "--position-error"),
        ({"boundary": two, "field": "home", "format": "dji", "buffer_m": 1}, "--unknown"),
    ]:
        with pytest.raises(GeoweedError, match=message):
            zones(**options)
    assert {path.name for path in (tmp_path / "rx").glob("[!.]*")} == {"prescription.gpkg", "report.html"}


def test_a_field_is_found_in_any_column(zones, tmp_path):
    two = write_shapes(tmp_path / "two.shp", [point(5, 5).buffer(4), point(5, 15).buffer(2)], schlag=["Mine", "Other"])
    assert zones(boundary=two, field="mine").area.sum() == pytest.approx(16 * np.pi, rel=0.01)
    assert zones(boundary=two, field="all").area.sum() == pytest.approx(20 * np.pi, rel=0.01)


def test_exclusions_as_people_draw_them(zones, tmp_path):
    ring = point(7, 13).buffer(2).exterior
    assert rate_at(zones(exclude=write_shapes(tmp_path / "ring.gpkg", [shapely.LineString(ring)])), 7, 13) == 0
    write_shapes(tmp_path / "pond.shp", [point(7, 13).buffer(2)], to_crs=4326).with_suffix(".prj").unlink()
    with pytest.raises(GeoweedError, match="nowhere near"):
        zones(exclude=tmp_path / "pond.shp")


def test_overwriting_keeps_what_other_commands_wrote(zones, field, tmp_path):
    geoweed.compare(field[0], field[0], tmp_path / "rx", shift_m=(0, 0))
    zones()
    assert (tmp_path / "rx/change.tif").exists()


def test_density_needs_fine_pixels(tmp_path):
    result = painted_result(tmp_path, put(bare(2, 2), DOCK, 1, 1), pixel_m=0.1)
    assert result.cells.weed_density.isnull().all() and result.cells.weed_cover.max() > 0
    with pytest.raises(GeoweedError, match="too coarse"):
        geoweed.prescribe(result, tmp_path / "rx", rate=200, by="density", threshold=2)


def test_a_dose_typed_into_a_zone_is_pointed_out(zones, tmp_path):
    edited = zones(by="cover", steps="0:50,2%:150")
    assert set(edited.rate) == {0, 50, 150}
    edited.replace({"rate": {150: 1.5}}).to_file(package := tmp_path / "rx/prescription.gpkg", layer="zones")
    with pytest.warns(GeoweedWarning) as warned:
        geoweed.export(package, tmp_path / "out", "kml")
    assert any("1.5 L/ha" in str(note.message) for note in warned)


def test_the_report_follows_each_product_and_rate_of_an_edited_file(zones, field, tmp_path):
    products = [Product(200, "Docks", species="weed_dock"), Product(100, "All", species=["weed_dock", "weed_grass"])]
    edited = zones(boundary=field[1], buffer_m=0.2, products=products, unknown="skip")
    edited.loc[edited.intersects(point(6.12, 2.57)), ["rate", "rate_1", "rate_2"]] = 150, 150, 0
    edited.to_file(tmp_path / "rx/prescription.gpkg", layer="zones")
    geoweed.write_report(field[0], tmp_path / "report.html", tmp_path / "rx")
    page = (tmp_path / "report.html").read_text()
    assert "no product for their species: 1." in page and "150, 200 L/ha" in page and "of which 0 ha is" in page


def test_edits_that_leave_ground_or_old_files_are_pointed_out(zones, field, tmp_path):
    zones(boundary=field[1], buffer_m=0.2, format=["isoxml", "kml"])

    def notes():
        with warnings.catch_warnings(record=True, action="always") as warned:
            geoweed.export(tmp_path / "rx", tmp_path / "rx", "kml", overwrite=True)
        return " ".join(str(note.message) for note in warned)

    assert "last edit" not in notes()
    moved = geopandas.GeoDataFrame(geometry=[point(10, 15).buffer(10, cap_style="square")], crs=UTM)
    moved.to_file(tmp_path / "rx/prescription.gpkg", layer="boundary")
    said = notes()
    assert "100 m² of the field has no zone" in said and "lies outside the boundary" in said
    assert "TASKDATA, report.html in" in said
    geoweed.write_report(field[0], tmp_path / "rx/report.html", tmp_path / "rx", overwrite=True)
    assert "TASKDATA in" in notes()
    with closing(sqlite3.connect(tmp_path / "rx/prescription.gpkg", autocommit=True)) as package:
        package.execute("UPDATE products SET dose = 2")
    assert "TASKDATA, report.html in" in notes()


def test_the_ab_line_of_a_far_field_is_refused(zones, tmp_path):
    with pytest.raises(GeoweedError, match="over 10 km"):
        zones(ab_line=write_shapes(tmp_path / "ab.gpkg", [shapely.LineString([point(0, 2e4), point(50, 2e4)])]))


def test_a_species_with_a_comma_can_be_typed():
    products = [Product(100, "A", species="Grass, tall"), Product(200)]
    assert species_of_products(products, ["dock", "grass, tall"]) == [["grass, tall"], ["dock"]]


def test_exports_follow_an_edited_file(zones, field, tmp_path):
    pond = point(10, 8).buffer(1)
    edited = zones(boundary=field[1], buffer_m=0.2, exclude=write_shapes(tmp_path / "pond.gpkg", [pond]))
    package = tmp_path / "rx/prescription.gpkg"
    edited = edited[~edited.intersects(point(2, 2))].assign(rate=120.0)
    edited.to_file(package, layer="zones")
    (export,) = geoweed.export(package, tmp_path / "stick", "shapefile", display="deere")
    found = read_export(tmp_path / "stick/Rx")
    assert [rate_at(found.to_crs(UTM), *place) for place in ((2, 2), (10, 8), (18, 9))] == [0, 0, 120]
    assert found.to_crs(UTM).area.sum() == pytest.approx(400, abs=0.01) and litres(found) == pytest.approx(
        export.totals.products[0]["mix"], rel=0.002
    )
    geoweed.write_report(field[0], tmp_path / "edited.html", tmp_path / "rx")
    assert f"{litres(found):.4g} L" in (tmp_path / "edited.html").read_text()
    with pytest.raises(GeoweedError, match="never replaced"):
        zones()
    for broken, message in [
        (edited.assign(rate=np.nan), "has no rate"),
        (edited.assign(geometry=edited.buffer(0.1)), "overlap"),
    ]:
        broken.to_file(package, layer="zones")
        with pytest.raises(GeoweedError, match=message):
            geoweed.export(package, tmp_path / "no", "kml")


def test_a_terminals_own_task_set_is_never_replaced(zones, field, tmp_path):
    zones(boundary=field[1], buffer_m=0.2, format="isoxml")
    zones(boundary=field[1], buffer_m=0.2)
    assert not (tmp_path / "rx/TASKDATA/TASKDATA.XML").exists()
    (own := tmp_path / "stick/Taskdata/TLG00001.bin").parent.mkdir(parents=True)
    own.write_text("a season's logs")
    with pytest.raises(GeoweedError, match="never replaced"):
        geoweed.export(tmp_path / "rx", tmp_path / "stick", "isoxml", overwrite=True)
    assert [path for path in (tmp_path / "stick").rglob("*") if path.is_file()] == [own]


def test_the_report_works_offline_and_keeps_names_as_text(field, tmp_path):
    from playwright.sync_api import sync_playwright

    name = "</title><script>window.hacked=1</script>"
    edge = write_shapes(tmp_path / "edge.gpkg", [point(10, 10).buffer(9)], name=[name])
    written = geoweed.prescribe(field[0], tmp_path / "rx", rate=200, dose=2, price=50, name=name, boundary=edge)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=servers.program("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        page, faults = browser.new_context(offline=True).new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        page.goto(Path(written.report).as_uri())
        assert name in page.inner_text("h1") and page.evaluate("window.hacked") is None
        text = page.inner_text("body")
        assert (
            f"{written.totals.products[0]['mix']:.4g} L" in text
            and "Weeds that it missed are not in this figure" in text
            and "under canopy" in text
        )
        whole = page.get_attribute("#map", "viewBox").split()
        page.click("#zoom-in")
        zoomed = page.get_attribute("#map", "viewBox").split()
        page.drag_and_drop("#map", "#map", source_position={"x": 300, "y": 200}, target_position={"x": 200, "y": 200})
        assert float(zoomed[2]) == pytest.approx(float(whole[2]) / 2, rel=1e-4) and float(
            page.get_attribute("#map", "viewBox").split()[0]
        ) > float(zoomed[0])
        page.uncheck("[data-layer=zones]")
        assert page.is_hidden("#zones") and page.is_visible("#weeds") and page.locator("figure").count() == 19
        assert page.pdf().startswith(b"%PDF") and not faults
