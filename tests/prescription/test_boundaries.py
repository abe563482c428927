import json

import pytest
import shapely

from geoweed import GeoweedError
from geoweed.fields import read_boundary
from tests.helpers import write_shapes

FIELDS = [shapely.box(200 * number, 0, 200 * number + 100, 100 * (number + 1)) for number in range(3)]


@pytest.mark.parametrize(
    "columns",
    [
        {"farm_id": [1, 1, 1], "field": [2, 1, 3]},
        {"id": [1, 2, 3], "name": ["3", "1", "2"]},
        {"field": [2.0, 1.0, 3.0]},
        {"name": ["North", "South", "East"], "parcel": [2, 1, 3]},
    ],
)
def test_a_field_is_chosen_by_the_column_that_names_it(tmp_path, columns):
    assert read_boundary(write_shapes(tmp_path / "a.shp", FIELDS, **columns), "1").shape.equals(FIELDS[1])


@pytest.mark.parametrize(
    ("columns", "field", "message"),
    [
        ({"FARM_NAME": ["Home"] * 3, "FLD_NAME": ["N", "S", "E"]}, None, "several fields"),
        ({"crop": ["potato", "wheat", "wheat"], "parcel": ["N", "S", "E"]}, None, "several fields"),
        ({"farm_id": [1, 1, 1], "parcel": [2, 1, 3]}, "1", "'farm_id', 'parcel'"),
    ],
)
def test_an_open_choice_of_field_is_refused(tmp_path, columns, field, message):
    with pytest.raises(GeoweedError, match=message):
        read_boundary(write_shapes(tmp_path / "a.shp", FIELDS, **columns), field)


def test_parts_of_a_field_may_have_other_crops_and_lists(tmp_path):
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}
        for shape, properties in {
            shapely.box(0, 0, 1, 1): {"crop_name": "wheat", "plot_name": "North", "years": [2025, 2026]},
            shapely.box(1, 0, 2, 1): {"crop_name": "maize", "plot_name": "North", "years": [2024, 2026]},
        }.items()
    ]
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    field = read_boundary(tmp_path / "a.geojson")
    assert (field.name, field.shape.area) == ("North", 2)


@pytest.mark.parametrize(
    ("kind", "area"), [(3, 3), (11, 3), (12, 3), (10, 4)], ids=["water", "buffer", "hedge", "headland"]
)
def test_a_task_set_s_barred_ground_is_a_hole(tmp_path, kind, area):
    def polygon(kind, side):
        points = "".join(f'<PNT A="2" C="{y}" D="{x}"/>' for x, y in shapely.box(0, 0, side, side).exterior.coords)
        return f'<PLN A="{kind}"><LSG A="1">{points}</LSG></PLN>'

    (tmp_path / "TASKDATA.XML").write_text(f'<T><PFD A="PFD1">{polygon(1, 2)}{polygon(kind, 1)}</PFD></T>')
    assert read_boundary(tmp_path).shape.area == area


def test_a_line_round_a_pond_does_not_fill_it(tmp_path):
    pond = shapely.box(40, 40, 60, 60)
    path = write_shapes(tmp_path / "a.gpkg", [FIELDS[0] - pond, shapely.LineString(pond.exterior)], name=["", ""])
    assert read_boundary(path).shape.area == 9600


def test_a_closed_line_is_a_field_unless_it_lies_on_one(tmp_path):
    shapes = [FIELDS[0], shapely.LineString(FIELDS[0].buffer(-10).exterior), shapely.LineString(FIELDS[1].exterior)]
    path = write_shapes(tmp_path / "a.gpkg", shapes, name=["North", "headland", "South"])
    assert read_boundary(path, "all").shape.area == 30_000
    with pytest.raises(GeoweedError, match=r"\('North', 'South'\)"):
        read_boundary(path)
