"""What people hold in a notebook: arrays, frames, NumPy's numbers, and geoweed's own return values."""

import distributed
import geopandas
import numpy as np
import pytest
import rioxarray
import shapely
import xarray as xr

import geoweed
from geoweed import GeoweedError, GeoweedWarning
from geoweed.imagery.files import Files
from tests.helpers import DOCK, NORTH, UTM, WEST, bare, painted_result, put, read, write


@pytest.fixture
def rgb(sim):
    return read(sim / "field.tif")[:, :500, :600]


def bands_of(array):
    return list(geoweed.open_mosaic(array).band.values)


def test_a_result_that_was_replaced_is_not_used_with_its_old_grid(tmp_path):
    old = painted_result(tmp_path, put(bare(5, 5), DOCK, 2, 4))
    painted_result(tmp_path, put(bare(4, 4), DOCK, 2, 2), west=WEST + 1, overwrite=True)
    with pytest.raises(GeoweedError, match="has been replaced"):
        geoweed.prescribe(old, tmp_path / "rx", rate=200)


def test_band_names_survive_xarray(sim, rgb, tmp_path):
    names = ["nir", "green", "red"]
    image = write(tmp_path / "cir.tif", rgb, like=sim / "field.tif", descriptions=names)
    assert bands_of(rioxarray.open_rasterio(image, band_as_variable=True)) == names
    assert bands_of(geoweed.open_mosaic(image).to_dataset("band")) == names
    assert bands_of(rioxarray.open_rasterio(image).assign_coords(band=[842.0, 560, 668])) == names


def test_joined_band_files_that_are_not_rgb_need_names(sim, rgb, tmp_path):
    files = [
        write(tmp_path / f"{name}.tif", band, like=sim / "field.tif", descriptions=[name])
        for name, band in zip(("red", "green", "blue"), rgb, strict=True)
    ]
    assert bands_of(xr.concat(map(rioxarray.open_rasterio, files), "band")) == ["red", "green", "blue"]
    with pytest.raises(GeoweedError, match="which is which"):
        bands_of(xr.concat(map(rioxarray.open_rasterio, files[::-1]), "band"))


def test_a_masked_array_keeps_leaves_that_reach_nodata_in_one_band(sim, rgb, tmp_path):
    rgb = rgb.clip(1, 254)
    rgb[1, 100:104], rgb[:, :50] = 255, 255
    image = write(tmp_path / "a.tif", rgb, like=sim / "field.tif", nodata=255)
    imaged = geoweed.open_mosaic(rioxarray.open_rasterio(image, masked=True)).notnull().all("band").values
    assert imaged[60:].all() and not imaged[:50].any()


def test_a_cut_with_no_georeference_is_not_placed_by_a_crs(rgb, tmp_path):
    cut = rioxarray.open_rasterio(write(tmp_path / "a.tif", rgb))[:, 10:, 10:]
    with pytest.raises(GeoweedError, match="--pixel-size instead"):
        geoweed.open_mosaic(cut, crs=UTM)


def test_a_small_lazy_array_is_computed_once(sim, model, tmp_path, monkeypatch):
    cut, reads, real = geoweed.open_mosaic(sim / "field.tif")[:, :900, 9:900], [], Files.read
    monkeypatch.setattr(Files, "read", lambda *arguments: reads.append(1) or real(*arguments))
    geoweed.map_to_folder(cut, model, tmp_path / "out")
    assert 0 < len(reads) <= 3


def test_a_lazy_map_gives_the_notes_on_its_imagery(sim, model):
    coarse = geoweed.open_mosaic(sim / "field.tif").coarsen(x=15, y=15, boundary="trim").mean()
    with pytest.warns(GeoweedWarning) as notes:
        geoweed.map_weeds(coarse, model).compute()
    assert any("all is doubtful" in str(note.message) for note in notes)


def test_notes_name_the_bands_and_the_callers_line(sim, model, rgb, tmp_path):
    yellow = np.random.default_rng(0).normal(np.reshape([130, 135, 70], (3, 1, 1)), 4, rgb.shape).astype(np.uint8)
    with pytest.warns(GeoweedWarning, match="too yellow.*red, green, blue") as notes:
        geoweed.map_to_folder(
            write(tmp_path / "a.tif", yellow, like=sim / "field.tif"), None, tmp_path / "a", fallow=True
        )
    assert notes[0].filename == __file__


def test_layers_save_as_xarray_saves_them(result, tmp_path):
    for name, layers in {"cells": result.cells, "pixels": result.pixels}.items():
        layers.to_zarr(tmp_path / f"{name}.zarr")
        again = xr.open_zarr(tmp_path / f"{name}.zarr", decode_coords="all")
        xr.testing.assert_allclose(again, layers)
        assert again.rio.crs == layers.rio.crs
    result.cells.weed_cover.to_netcdf(tmp_path / "cover.nc")
    xr.testing.assert_allclose(xr.load_dataarray(tmp_path / "cover.nc", decode_coords="all"), result.cells.weed_cover)


def test_numpys_numbers_serve_as_settings(tmp_path):
    result = painted_result(tmp_path, put(bare(5, 5), DOCK, 2, 4), cell_m=np.float32(0.25))
    ordinary = {
        "rate": 200,
        "by": "cover",
        "threshold": 2**-10,
        "shift_m": (0.25, 0),
        "species": ["weed_dock", "weed_grass"],
    }
    totals = [
        geoweed.prescribe(result, tmp_path / name, **options).totals
        for name, options in {
            "a": ordinary,
            "b": {"rate": np.int64(200), "by": "cover", "threshold": xr.DataArray(np.float32(2**-10))}
            | {
                "shift_m": np.array([0.25, 0]),
                "species": np.array(["weed_dock", "weed_grass"]),
                "non_selective": np.False_,
            },
        }.items()
    ]
    assert totals[0] == totals[1] and totals[0].sprayed_ha


def test_frames_serve_as_their_files_do(tmp_path):
    result = painted_result(tmp_path, put(put(bare(6, 6), DOCK, 2, 1), DOCK, 4, 2))
    halves = [shapely.box(WEST + left, NORTH - 6, WEST + left + 3, NORTH) for left in (0, 3)]
    fields = geopandas.GeoDataFrame({"Name": ["West", None]}, geometry=halves, crs=UTM).to_crs(4326)
    pond = geopandas.GeoSeries([shapely.Point(WEST + 2, NORTH - 4).buffer(0.5)], crs=UTM)
    fields.to_file(tmp_path / "fields.gpkg"), pond.to_file(tmp_path / "pond.gpkg")
    direct, saved = (
        geoweed.prescribe(result, tmp_path / name, products=geoweed.Product(200), field="west", **shapes)
        for name, shapes in {
            "a": {"boundary": fields, "exclude": pond, "format": None},
            "b": {"boundary": tmp_path / "fields.gpkg", "exclude": [tmp_path / "pond.gpkg"]},
        }.items()
    )
    assert direct.totals == saved.totals and direct.totals.sprayed_ha
    assert geoweed.export(direct, tmp_path / "out", "geojson")[0].totals.sprayed_ha > 0
    with pytest.raises(GeoweedError, match="GeoSeries"):
        geoweed.prescribe(result, tmp_path / "c", rate=200, exclude=pond[0])


def test_a_dataset_and_a_frame_train_as_their_files_do(sim, tmp_path):
    truth = rioxarray.open_rasterio(sim / "labels.tif")[0, :600:20, :600:20].to_dataframe("code").reset_index()
    points = geopandas.GeoDataFrame(
        {"class": np.array(["soil", "crop", "weed"])[truth.code.clip(1, 3) - 1]},
        geometry=geopandas.points_from_xy(truth.x, truth.y),
        crs=UTM,
    )
    points.to_file(tmp_path / "points.gpkg")
    direct, saved = (
        geoweed.train(image, labels, method="patch", form="linear", check=False)
        for image, labels in (
            (geoweed.open_mosaic(sim / "train.tif").to_dataset("band"), points),
            (sim / "train.tif", tmp_path / "points.gpkg"),
        )
    )
    assert direct.hash == saved.hash


def test_other_objects_are_refused_by_name(sim, model, result):
    with pytest.raises(GeoweedError, match="in place of the DataArray"):
        geoweed.evaluate(result, rioxarray.open_rasterio(sim / "truth.tif"))
    with pytest.raises(GeoweedError, match="write_result"):
        geoweed.evaluate(geoweed.map_weeds(sim / "field.tif", model), sim / "truth.tif")


def test_a_local_cluster_maps_but_its_persisted_arrays_are_refused(tmp_path):
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        result = painted_result(tmp_path, put(bare(5, 5), DOCK, 2, 4), scheduler=cluster)
        assert result.summary["plants"]["weeds"] == 1
        with cluster.get_client(), pytest.raises(GeoweedError, match="persisted"):
            geoweed.open_mosaic(rioxarray.open_rasterio(tmp_path / "painted.tif", chunks=True).persist())
