"""Names and sidecars in a real object store, and errors from real workers."""

import geopandas
import numpy as np
import pytest
import shapely
from PIL import Image

import geoweed
from geoweed import storage
from geoweed.fields import read_boundary
from tests.helpers import UTM


@pytest.mark.parametrize(("name", "lookalike"), [("North [2026]", "North 2"), ("a*", "ab"), ("c?", "cd")])
def test_a_name_is_never_a_pattern(s3, name, lookalike):
    folder = f"s3://my-bucket/names{len(name)}{lookalike[0]}"
    storage.write_all({f"{folder}/{own}/{file}": b"x" for own in (name, lookalike) for file in ("a", "b/c", "d")})
    storage.remove(f"{folder}/{name}/a")
    storage.remove(f"{folder}/{name}/b")
    assert {*storage.files_under(folder)} == {f"{name}/d", *(f"{lookalike}/{file}" for file in ("a", "b/c", "d"))}


def test_sidecars_come_with_their_files(s3, tmp_path):
    Image.fromarray(np.full((20, 30, 3), 99, np.uint8)).save(tmp_path / "plain.png")
    (tmp_path / "plain.pgw").write_text("0.01\n0\n0\n-0.01\n500000.005\n5000000\n")
    geopandas.GeoDataFrame(geometry=[shapely.box(5e5, 5e6, 5e5 + 9, 5e6 + 9)], crs=UTM).to_file(tmp_path / "field.shp")
    for path in tmp_path.iterdir():
        storage.copy(path, f"s3://my-bucket/sidecars/{path.name.upper() if path.stem == 'field' else path.name}")
    local, stored = (geoweed.open_mosaic(f"{own}/plain.png", crs=UTM) for own in (tmp_path, "s3://my-bucket/sidecars"))
    assert stored.rio.transform().almost_equals(local.rio.transform())
    for location in ("s3://my-bucket/sidecars/FIELD.SHP", "s3://my-bucket/sidecars/"):
        assert read_boundary(location).to(UTM).area == pytest.approx(81)


def test_errors_name_their_cause(s3, cluster, sim, tmp_path):
    (tmp_path / "a.tif").write_text("not an image")
    with pytest.raises(geoweed.GeoweedError, match="not a raster"):
        geoweed.map_to_folder(tmp_path / "a.tif", sim / "model.gwm", tmp_path / "out", scheduler=cluster.address)
    with pytest.raises(geoweed.GeoweedError, match="no such bucket"):
        geoweed.map_to_folder(sim / "train.tif", sim / "model.gwm", "s3://absent/out")
