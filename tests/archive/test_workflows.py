import shutil

import geopandas
import numpy as np
import odc.stac
import pystac
import pytest
import shapely

import geoweed
from geoweed import GeoweedError, storage
from geoweed.archive.workflow import read_workflow
from geoweed.mapping import job
from tests.helpers import write, write_shapes

LEAST = "flights: flights\nmodel: model.gwm\nout: results\nprescription: {rate: 200}\n"


@pytest.fixture
def season(sim, tmp_path):
    shutil.copy(sim / "model.gwm", tmp_path)
    (tmp_path / "season.yaml").write_text(LEAST)
    return tmp_path


def add(season, *names, source=None):
    for name in names:
        (path := season / "flights" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, path) if source else path.write_text("not an image")


def folders(season):
    return {
        flight.file.rpartition("flights/")[2]: flight.folder for flight in read_workflow(season / "season.yaml").flights
    }


def test_folders_are_never_renamed_or_reused(season):
    add(season, "a/north.tif", "b/odm_orthophoto.tif", "b/dsm.tif", "c/x_red.tif", "c/x_green.tif", "c/x_blue.tif")
    before = folders(season)
    assert before == {"a/north.tif": "north", "b/odm_orthophoto.tif": "b_odm_orthophoto", "c/x_blue.tif": "x"}
    assert ("dsm.tif", "an elevation raster") in [
        (storage.name_of(name), why) for name, why in geoweed.run_workflow(season / "season.yaml").skipped
    ]
    add(season, "0/north.tif")
    assert folders(season) == before | {"0/north.tif": "0_north"}
    shutil.rmtree(season / "flights/a")
    shutil.rmtree(season / "flights/0")
    add(season, "north.tif")
    assert folders(season)["north.tif"] not in ("north", "0_north")


def test_band_files_are_one_flight_and_lettered_plots_are_not(season):
    bands = "a/f_R.tif", "a/f_G.tif", "a/f_B.tif", "b/f_GRE.tif", "b/f_RED.tif", "b/f_REG.tif", "b/f_NIR.tif"
    add(season, *bands, *(f"plot_{letter}.tif" for letter in "abcgr"))
    flights = read_workflow(season / "season.yaml").flights
    assert sorted(len(flight.request.image) for flight in flights) == [1] * 5 + [3, 4]


def test_a_flight_keeps_the_shared_exclusions_and_its_folders_date(season):
    add(season, "2026-05-12/odm_orthophoto.tif", "b.tif")
    for number, name in enumerate(("ditch", "pond"), 1):
        write_shapes(season / f"{name}.gpkg", [shapely.box(0, 0, number, 1)])
    listed = "flights: [flights/2026-05-12, {image: flights/b.tif, prescription: {exclude: pond.gpkg}}]"
    text = LEAST.replace("flights: flights", listed).replace("200", "200, exclude: ditch.gpkg")
    (season / "season.yaml").write_text(text)
    dated, own = read_workflow(season / "season.yaml").flights
    assert (dated.date, own.date) == ("2026-05-12", None)
    assert [outline.shape.area for outline in own.order.exclusions] == [1, 2]


def test_a_new_map_takes_the_old_prescription_away(season, sim):
    add(season, "a.tif", source=sim / "train.tif")
    geoweed.run_workflow(season / "season.yaml")
    assert (package := season / "results/a/prescription/prescription.gpkg").exists()
    (season / "season.yaml").write_text("flights: flights\nfallow: true\nout: results\n")
    assert not geoweed.run_workflow(season / "season.yaml", overwrite=True).failed and not package.exists()


@pytest.fixture
def rerun(season, sim):
    """Run one flight with a prescription. Returns its status, and the highest rate and the files in its folder."""
    add(season, "a.tif", source=sim / "train.tif")
    write_shapes(
        season / "wide.gpkg", [shapely.Point(geoweed.open_mosaic(sim / "train.tif").rio.bounds()[:2]).buffer(9)]
    )
    folder = season / "results/a/prescription"

    def run(prescription="{rate: 200, format: isoxml, position_error: rtk, unknown: skip}", **options):
        (season / "season.yaml").write_text(LEAST.replace("{rate: 200}", prescription) + "boundary: wide.gpkg")
        (flight,) = geoweed.run_workflow(season / "season.yaml", **options).flights
        package = folder / "prescription.gpkg"
        rate = geopandas.read_file(package, layer="zones").rate.max() if package.exists() else None
        return flight.status, rate, (folder / "TASKDATA").exists()

    assert run() == ("mapped", 200, True)
    return run


def test_a_failed_prescription_never_passes_for_another(rerun, season):
    assert rerun("{rate: 100, format: isoxml, position_error: rtk}") == ("failed", 100, False)
    assert rerun() == ("prescribed", 200, True)
    ditch = shapely.LineString(geopandas.read_file(season / "wide.gpkg").total_bounds.reshape(2, 2))
    write_shapes(season / "ditch.gpkg", [ditch])
    assert rerun("{rate: 100, exclude: ditch.gpkg}") == ("failed", None, False)


def test_an_edited_prescription_stays_through_a_change_of_mind(rerun, season):
    package = season / "results/a/prescription/prescription.gpkg"
    geopandas.read_file(package, layer="zones").assign(rate=120.0).to_file(package, layer="zones")
    assert rerun("{rate: 100}") == ("failed", 120, True) and rerun() == ("finished", 120, True)


def test_a_map_made_again_gets_its_prescription_again(rerun, season):
    (season / "results/a/summary.json").unlink()
    assert rerun() == ("mapped", 200, True)
    assert rerun("false") == ("finished", 200, True)


def test_a_prescription_made_by_hand_stays_until_asked(rerun, season):
    geoweed.prescribe(season / "results/a", season / "results/a/prescription", rate=50, overwrite=True)
    assert rerun(dry_run=True) == rerun() == ("failed", 50, False)
    assert rerun(overwrite=True) == ("prescribed", 200, True)


def test_linked_folders_are_searched_once(season):
    add(season, "may/a.tif", "../disk/b.tif")
    for link, target in {
        "flights/latest": "flights/may",
        "flights/june": "disk",
        "flights/now": "disk",
        "disk/back": ".",
    }.items():
        (season / link).symlink_to(season / target)
    assert sorted(folders(season)) == ["june/b.tif", "may/a.tif"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEAST.replace("200", "200, products: [{species: weed_grass, rate: 0}]"), "the same name"),
        (LEAST.replace("results", "."), "inside `out`"),
        (LEAST.replace("rate: 200", "rate (gal/ac): 20"), "line 4: rate: it is in gal/ac, but the unit is L/ha"),
        (LEAST.replace("200", "200, dose (ml/ha): 15"), "line 4: dose: it is in ml/ha"),
        (LEAST.replace("200", "200, shift (ft): [3, 4]"), "line 4: shift: lengths are in metres"),
        (LEAST.replace("200", "200, dose: 2%"), "line 4: dose: it cannot be a percentage"),
        (LEAST.replace("200", "200, buffer (cm): 10"), "line 4: buffer: lengths are in metres"),
        (LEAST.replace("200", "200, by: cover, threshold: 1"), "line 4: .*write 1% or 0.01"),
        (LEAST + "modle: x", "line 5: modle: unknown key. Did you mean model"),
        (LEAST + "out: twice", "line 5: out: this key is given twice"),
        (LEAST + "cell: wide", "line 5: cell: 'wide'"),
        (LEAST + "cell: -1", "line 5: cell: cell must be"),
        (LEAST + "date: 03/04/2026", "line 5: date: .* day or month"),
        (LEAST + "boundary: nowhere.gpkg", "line 5: boundary: .*no such file"),
        (LEAST.replace("{rate: 200}", "\n  unit: L/ha\n  rate: -3"), "line 6: rate: rate must be"),
        (LEAST.replace("200", "200, format: isoxml"), "need a field boundary"),
        (LEAST.replace("{rate: 200}", "\n\trate: 200"), "line 5: .*not tabs"),
        (LEAST.replace("out: results\n", ""), "`out` is missing"),
        ("", "is empty"),
    ],
)
def test_faults_name_their_key_and_line_before_any_work(season, text, message):
    add(season, "a.tif")
    (season / "season.yaml").write_text(text)
    with pytest.raises(GeoweedError, match=message):
        geoweed.run_workflow(season / "season.yaml")
    assert not (season / "results").exists()


@pytest.mark.parametrize(
    "flights",
    [
        "[{image: flights/a.tif, id: 007, field: no, date: 2026-05-13, prescription: {rate: 150.5}}]",
        "image,id,field,date,rate\nflights/a.tif,007,no,2026-05-13,150.5",
        "\ufeffFlights 2026;;\r\n\r\nPath; ID ;Field;Date;Rate "
        "(L/ha)\r\nflights\\a.tif;007;no;13.05.2026;150,5\r\n;;;;\r\n",
    ],
)
def test_lists_and_tables_give_the_same_plan(season, flights):
    (season / "list.csv").write_text(flights, newline="")
    (season / "season.yaml").write_text(
        LEAST.replace("flights: flights", f"Flights: {flights if flights[0] == '[' else 'list.csv'}")
    )
    (flight,) = read_workflow(season / "season.yaml").flights
    assert (flight.folder, flight.field, flight.date, flight.order.products[0].rate) == (
        "007",
        "no",
        "2026-05-13",
        150.5,
    )
    assert flight.request.image == [str(season / "flights/a.tif")]


def test_a_table_s_headings_are_read_with_their_units(season):
    def flights(text):
        (season / "list.csv").write_text(text)
        (season / "season.yaml").write_text(LEAST.replace("flights: flights", "flights: list.csv"))
        return read_workflow(season / "season.yaml").flights

    on, off = flights(
        "Image,Date (MM.DD.YYYY),Prescription,Rate (gal/ac),Unit,By,Threshold (%)\n"
        "a.tif,05.06.2026,yes,20,GPA,cover,0.5\nb.tif,,no,20,,,"
    )
    (product,) = on.order.products
    assert (on.date, product.rate, product.unit, product.threshold) == ("2026-05-06", 20, "gal/ac", 0.005)
    assert off.order is None
    assert flights("Image,Rate (litres/ha water),Rate L/ha applied\na.tif,150,140")[0].order.products[0].rate == 150
    for heading, message in {"Rate (gal/ac)": "line 2: rate: it is in gal/ac", "Rate L/ha": "in brackets"}.items():
        with pytest.raises(GeoweedError, match=message):
            flights(f"Image,{heading}\na.tif,20")


def test_products_take_the_prescriptions_unit(season):
    add(season, "hinter_dem_hof.tif")
    (season / "season.yaml").write_text(LEAST.replace("rate: 200", "unit: gal/ac, products: [{rate: 20}]"))
    assert read_workflow(season / "season.yaml").flights[0].order.products[0].unit == "gal/ac"


def test_globs_and_stac_catalogs_list_flights(season):
    import datetime

    add(season, "a.tif", "b.tif", "sub/a2.tif")
    (season / "season.yaml").write_text(LEAST.replace("flights: flights", "flights: flights/**/a*.tif"))
    assert list(folders(season)) == ["a.tif", "sub/a2.tif"]
    catalog, item = pystac.Catalog("in", "flights"), pystac.Item("may", None, None, datetime.datetime(2026, 5, 1), {})
    item.add_asset("ortho", pystac.Asset("../../flights/b.tif"))
    catalog.add_item(item)
    catalog.normalize_and_save(str(season / "stac"), pystac.CatalogType.SELF_CONTAINED)
    (season / "season.yaml").write_text(LEAST.replace("flights: flights", "flights: stac/catalog.json"))
    assert folders(season) == {"b.tif": "may"}


def test_an_upgrade_keeps_finished_flights_until_asked(season, sim, monkeypatch):
    add(season, "a.tif", source=sim / "train.tif")
    geoweed.run_workflow(season / "season.yaml")
    monkeypatch.setattr(job, "ALGORITHM", job.ALGORITHM + 1)
    for dry_run in (True, False):
        (flight,) = geoweed.run_workflow(season / "season.yaml", dry_run=dry_run).flights
        assert flight.status == "finished" and "earlier algorithm" in flight.detail
    assert geoweed.run_workflow(season / "season.yaml", overwrite=True).flights[0].status == "mapped"


def test_a_season_does_only_what_is_due(season, sim, cli):
    add(season, "2026-05-01.tif", "2026-05-20.tif", source=sim / "train.tif")
    add(season, "broken.tif")
    write(season / "flights/surface.tif", np.ones((9, 9), "f4"), like=sim / "train.tif")

    def statuses(**options):
        return [flight.status for flight in geoweed.run_workflow(season / "season.yaml", **options).flights]

    assert statuses(dry_run=True) == ["map", "map", "failed", "skipped"] and not (season / "results").exists()
    assert (
        "broken.tif" in cli("run", "season.yaml", fails=True) and not (season / "results/broken/summary.json").exists()
    )
    assert "2026-05-20/prescription/report.html" in (season / "results/index.html").read_text()
    (season / "flights/broken.tif").unlink()
    assert statuses() == ["finished", "finished", "skipped"]
    (season / "season.yaml").write_text(LEAST.replace("200", "150"))
    assert statuses() == ["prescribed", "prescribed", "skipped"]
    add(season, "2026-05-20.tif", source=sim / "field.tif")
    assert statuses() == ["finished", "failed", "skipped"]
    assert statuses(overwrite=True) == ["finished", "mapped", "skipped"]

    items = list(pystac.Catalog.from_file(str(season / "results/catalog.json")).get_items())
    assert [item.datetime.day for item in items] == [1, 20] and all(item.validate() for item in items)
    loaded, expected = (
        odc.stac.load(items[1:], bands=["classes"]),
        geoweed.open_result(season / "results/2026-05-20").pixels,
    )
    np.testing.assert_array_equal(
        loaded.classes[0].sel(x=expected.x, y=expected.y, method="nearest", tolerance=1e-4), expected.classes
    )

    dates = geoweed.open_season(season / "results")
    assert (
        dates.weed_cover.dims == ("time", "y", "x")
        and dates.weed_cover.chunks
        and dates.rio.resolution() == (0.25, -0.25)
    )
    weed_m2 = (dates.weed_cover * dates.imaged_fraction).sum(("y", "x")).values / 16
    assert weed_m2 == pytest.approx([item.properties["geoweed:weed_m2"] for item in items], rel=0.01)
    assert dates.weed_cover[0, :, -5].isnull().all()


def test_flights_in_other_time_zones_are_put_in_order(season, sim):
    add(season, "a.tif", "b.tif", source=sim / "train.tif")
    (season / "season.yaml").write_text(
        "model: model.gwm\nout: results\nflights:\n- {image: flights/a.tif, date: '2026-06-01T23:30:00-05:00'}\n"
        "- {image: flights/b.tif, date: '2026-06-02T06:00:00+10:00'}"
    )
    geoweed.run_workflow(season / "season.yaml")
    times = geoweed.open_season(season / "results").time.values
    np.testing.assert_array_equal(times, np.array(["2026-06-01T20:00", "2026-06-02T04:30"], "datetime64[ns]"))


def test_secrets_leave_urls():
    assert (
        storage.redact("cannot read https://me:pw@host/a.tif?X-Amz-Signature=abc&b=1 now")
        == "cannot read https://host/a.tif now"
    )
