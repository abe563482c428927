import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from lxml import etree

import geoweed
from geoweed import GeoweedError, Product
from geoweed.fields import read_boundary, read_line
from tests.helpers import DOCK, GRASS, NORTH, TREE, UTM, WEST, bare, painted_result, put, write_shapes
from tests.prescription.readers import from_isoxml, litres, read_export, sprayed

FORMATS = [
    {"format": "isoxml"},
    {"format": "isoxml", "isoxml_version": 4, "isoxml_kind": "grid1"},
    {"format": "isoxml", "isoxml_kind": "polygons"},
    {"format": "isoxml", "isoxml_version": 4, "isoxml_kind": "polygons"},
    {"format": "shapefile", "display": "trimble-gfx"},
    {"format": "shapefile", "max_polygons": 6},
    *({"format": name} for name in ("dji", "geotiff", "geojson", "kml")),
]


def box(west, south, east, north):
    return shapely.box(WEST + west, NORTH - south, WEST + east, NORTH - north)


@pytest.fixture(
    scope="module",
    params=[(UTM, None), ("EPSG:32721", None), ("EPSG:32615", 33)],
    ids=["north-east", "south-west", "turned"],
)
def l_field(request, tmp_path_factory):
    """An L with one weedy patch in its north-east, and in that patch a pond, a hole and a tree."""
    (crs, heading), folder = request.param, tmp_path_factory.mktemp("l")
    codes = put(put(put(bare(24, 24), DOCK, 1, 15, 8), TREE, 7, 21, 0.5), GRASS, 20, 3)
    edge = (box(0, 10, 24, 0) | box(0, 24, 10, 0)) - box(20, 3, 21, 2)
    pond = shapely.Point(WEST + 17.5, NORTH - 5).buffer(1.3)
    options = {
        "boundary": write_shapes(
            folder / "field.gpkg", [edge], crs, to_crs=4326, name=['Süd <&> "1" with a very long name indeed']
        ),
        "exclude": write_shapes(folder / "pond.geojson", [pond], crs, to_crs=3857),
    }
    written = geoweed.prescribe(
        painted_result(folder, codes, crs=crs),
        folder / "rx",
        rate=150,
        position_error_m="rtk",
        heading_deg=heading,
        **options,
    )
    return written, crs, pond | box(20, 3, 21, 2) | box(21, 7.5, 21.5, 7), edge


@pytest.mark.parametrize("options", FORMATS, ids=lambda options: "-".join(map(str, options.values())))
def test_each_rate_lands_on_the_right_ground(l_field, tmp_path, options):
    written, crs, barred, edge = l_field
    (export,) = geoweed.export(written.location, tmp_path, **options)
    zones = read_export(tmp_path)
    on = sprayed(zones, crs)
    assert set(zones.rate) == {0, 150}
    assert on.contains(box(15, 9, 23, 1) - barred.buffer(1.2)) and on.contains(box(3, 20.05, 3.05, 20))
    assert (on & barred).area < 1e-3 and (on - edge.buffer(0.2)).area < 1e-3
    assert "max_polygons" in options or not on.intersects(box(0, 18, 13, 0))
    assert zones.to_crs(crs).make_valid().union_all().buffer(0.001).contains(edge)
    assert litres(zones) == pytest.approx(export.totals.products[0]["mix"], rel=0.002)
    assert len(zones) <= options.get("max_polygons", 1e9)
    if options.get("display") == "trimble-gfx":
        assert export.files[0].startswith("AgData/Prescriptions/") and not zones.count_interior_rings().any()


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("kind", ["grid2", "grid1", "polygons"])
def test_isoxml_passes_its_schema(data, l_field, tmp_path, version, kind):
    geoweed.export(l_field[0].location, tmp_path, "isoxml", isoxml_version=version, isoxml_kind=kind, farm="A & B\x07")
    document = etree.parse(tmp_path / "TASKDATA/TASKDATA.XML")
    etree.XMLSchema(etree.parse(data / f"isoxml/xsd/ISO11783_TaskFile_V{version}-3.xsd")).assertValid(document)
    assert document.find("PFD").get("C").startswith('Süd <&> "1"')
    assert (read_boundary(tmp_path).to(l_field[1]) ^ l_field[3]).area < 0.05


def test_a_dji_world_file_agrees_with_its_geotiff(l_field, tmp_path):
    geoweed.export(l_field[0].location, tmp_path, "dji")
    (path,) = (tmp_path / "DJI/Rx").glob("*.tif")
    with rasterio.open(path) as dataset:
        assert (
            np.loadtxt(path.with_suffix(".tfw"))[4:] == pytest.approx(dataset.xy(0, 0), abs=1e-11)
            and dataset.nodata is None
        )
    assert len(list((tmp_path / "DJI/Shapefile").glob("*.shp"))) == 1


def test_several_products_and_their_units(tmp_path):
    result = painted_result(tmp_path, put(put(bare(6, 6), DOCK, 1, 1), GRASS, 4, 4))
    products = [Product(20, "A", "US gal/ac", species="weed_dock"), Product(30, "B", "kg/ha", species="Weed_Grass")]
    edge = write_shapes(tmp_path / "edge.shp", [box(0, 6, 6, 0)])
    geoweed.prescribe(
        result, tmp_path / "rx", products=products, boundary=edge, buffer_m=0.1, format="isoxml,shapefile"
    )
    for index, (stored, weed) in enumerate([(187.08, box(1, 1.05, 1.05, 1)), (0.3, box(4, 4.05, 4.05, 4))]):
        zones = from_isoxml(tmp_path / "rx", index)
        assert zones.rate.max() == pytest.approx(stored, rel=1e-4)
        assert sprayed(zones, UTM).contains(weed) and sprayed(zones, UTM).area < 1
    assert [variable.get("A") for variable in etree.parse(tmp_path / "rx/TASKDATA/TASKDATA.XML").find(".//TZN")] == [
        "0001",
        "0006",
    ]
    assert [geopandas.read_file(path).rate.max() for path in sorted((tmp_path / "rx").glob("*.shp"))] == [20, 30]


def test_a_polygon_limit_merges_and_loses_no_weed(tmp_path):
    codes, places = bare(90, 90), np.random.default_rng(0).random((3000, 2)) * 89
    for south, east in places:
        put(codes, DOCK, south, east)
    result, edge = painted_result(tmp_path, codes), write_shapes(tmp_path / "edge.gpkg", [box(0, 90, 90, 0)])
    written = geoweed.prescribe(
        result, tmp_path / "rx", rate=200, boundary=edge, buffer_m=0, min_length_m=0, format="shapefile", display="case"
    )
    plan, zones = geopandas.read_file(written.location, layer=0), read_export(tmp_path / "rx/Shapefile")
    assert len(plan) > 2000 and plan.is_valid.all() and plan.area.sum() == pytest.approx(8100) == plan.union_all().area
    assert len(zones) <= 1000 and result.plants.intersects(sprayed(zones, UTM).buffer(0.001)).all()
    wells = write_shapes(tmp_path / "wells.gpkg", [box(east, 2, east + 1, 1) for east in range(2, 60, 3)])
    with pytest.raises(GeoweedError, match="exclusions need"):
        geoweed.prescribe(
            result,
            tmp_path / "no",
            rate=200,
            boundary=edge,
            exclude=wells,
            buffer_m=0,
            format="shapefile",
            max_polygons=9,
        )
    assert not (tmp_path / "no").exists()


def test_real_task_sets_give_their_fields_and_lines(data):
    assert read_boundary(data / "isoxml/farmfacts_v3_grid2").to("EPSG:32633").area == pytest.approx(17470, rel=0.01)
    assert read_boundary(data / "isoxml/farmdok_v4_polygons/TASKDATA/TASKDATA.XML").name == "border"
    assert read_line(data / "isoxml/newholland_v4_guidance").shape.length > 0
