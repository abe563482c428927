"""Several fields' files in one folder."""

import json

import geopandas
import numpy as np
import pytest
import rasterio
import shapely

import geoweed
from geoweed import GeoweedError, GeoweedWarning
from tests.helpers import DOCK, NORTH, UTM, WEST, bare, painted_result, put


@pytest.fixture
def prescribe(tmp_path):
    """For the western or the eastern half of one result."""
    result = painted_result(tmp_path, put(put(bare(6, 12), DOCK, 2, 2), DOCK, 2, 8))

    def run(east_m, name, **options):
        shape = shapely.box(WEST + east_m, NORTH - 6, WEST + east_m + 6, NORTH)
        boundary = geopandas.GeoDataFrame({"field": [name]}, geometry=[shape], crs=UTM)
        options = {"rate": 200, "position_error_m": "rtk", "format": "shapefile", "unknown": "skip"} | options
        return geoweed.prescribe(result, tmp_path / "stick", boundary=boundary, **options)

    return run


def files(tmp_path, pattern):
    return sorted(path.name for path in (tmp_path / "stick").rglob(pattern))


def test_one_fields_prescription_leaves_anothers_files(prescribe, tmp_path):
    prescribe(0, "West", format="shapefile,isoxml")
    with pytest.warns(GeoweedWarning, match=r"still has files for another field \(West\)"):
        prescribe(6, "East", overwrite=True)
    assert files(tmp_path, "*.shp") == ["rx_East.shp", "rx_West.shp"] and files(tmp_path, "*.XML")
    prescribe(-2, "west", overwrite=True)
    assert files(tmp_path, "*.shp") == ["rx_East.shp", "rx_west.shp"] and not files(tmp_path, "*.XML")


def test_a_prescription_with_no_boundary_is_no_fields_own(prescribe, tmp_path):
    prescribe(0, "West")
    geoweed.prescribe(tmp_path / "result", tmp_path / "stick", rate=200, overwrite=True)
    assert files(tmp_path, "*.shp") == ["rx_West.shp"]


@pytest.mark.parametrize(("old", "stays"), [("", True), ("West", True), ("East", False)])
def test_an_older_list_tells_fields_by_name(prescribe, tmp_path, old, stays):
    prescribe(0, old, format="isoxml")
    entries = json.loads((listed := tmp_path / "stick/.geoweed-files.json").read_text())
    for entry in entries.values():
        del entry["field"]
    listed.write_text(json.dumps(entries))
    prescribe(6, "East", overwrite=True)
    assert bool(files(tmp_path, "*.XML")) == stays


def test_fields_of_one_name_are_told_apart_by_their_ground(prescribe, tmp_path):
    geoweed.export(prescribe(0, "Home"), tmp_path / "usb", "isoxml")
    other = prescribe(6, "Home", overwrite=True)
    with pytest.raises(GeoweedError, match=r"is for another field \(Home\)"):
        geoweed.export(other, tmp_path / "usb", "isoxml")
    with pytest.warns(GeoweedWarning, match="TASKDATA .* had been for another field"):
        geoweed.export(other, tmp_path / "usb", "isoxml", isoxml_kind="polygons", overwrite=True)
    assert [path.name for path in (tmp_path / "usb/TASKDATA").iterdir()] == ["TASKDATA.XML"]


def test_a_wide_sections_grid_follows_the_fields_edge(tmp_path):
    codes = bare(12, 12)
    codes[::20, ::20] = codes[1::20, ::20] = DOCK
    field = geopandas.GeoSeries([shapely.Point(WEST + 6, NORTH - 6).buffer(5)], crs=UTM)
    geoweed.prescribe(
        painted_result(tmp_path, codes), tmp_path / "rx", rate=200, boundary=field, cell_m=3, format="geotiff"
    )
    with rasterio.open(tmp_path / "rx/prescription.tif") as grid:
        centres, side = np.array(grid.xy(*np.nonzero(grid.read(1)))), grid.res[0]
        on = shapely.union_all(shapely.box(*(centres - side / 2), *(centres + side / 2)))
        edge = field.to_crs(grid.crs)[0]
    assert on.covers(edge.buffer(-0.6)) and edge.buffer(0.6).covers(on)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "density", "steps": "0:100,2%:150"}, "plants/m², not %"),
        ({"by": "cover", "steps": "0:100,1%:1.5,2%:200"}, "step of 1.5 L/ha looks like a dose"),
        ({"by": "cover", "steps": "1%:100,1%:200"}, "same amount"),
    ],
)
def test_slips_in_steps_are_refused(prescribe, options, message):
    with pytest.raises(GeoweedError, match=message):
        prescribe(0, "West", rate=None, **options)


def test_gallons_are_mixed_by_the_gallon(prescribe, tmp_path):
    totals = prescribe(0, "West", rate=20, unit="gal/ac").totals
    gallons = float(str(totals).split(" or ")[1].split(" gal")[0])
    assert gallons == pytest.approx(20 * totals.sprayed_ha * 2.47105, rel=1e-3)
    assert f"{gallons:g} gal" in (tmp_path / "stick/report.html").read_text()
