import json
import shutil
import subprocess
import sys
import threading

import dask
import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
import shapely
import xarray as xr
from affine import Affine

import geoweed
from geoweed import GeoweedError
from geoweed.mapping import job
from tests.helpers import (
    CROP,
    DOCK,
    FAINT,
    GRASS,
    NORTH,
    WEST,
    assert_same_result,
    bare,
    painted_result,
    put,
    read,
    write,
    write_shapes,
)


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    codes = put(
        put(put(put(bare(30, 30), DOCK, 1.05, 28.05, 0.1), GRASS, 25.58, 2.05), CROP, 10, 10, 0.25), FAINT, 5.05, 5.05
    )
    codes[-80:, -80:] = 0
    return painted_result(tmp_path_factory.mktemp("known"), codes, tile_px=1024)


def test_cells_hold_the_known_truth_on_the_right_ground(known):
    cells = xr.open_zarr(known.file("weeds.zarr"), decode_coords="all")

    def at(south, east):
        return cells.sel(x=WEST + east, y=NORTH - south, method="nearest").load()

    assert cells.rio.crs.to_epsg() == 32632 and cells.weed_density.units == "m-2"
    assert at(1.1, 28.1).weed_cover == pytest.approx(0.16) and at(1.1, 28.1).weed_density == pytest.approx(
        16, rel=0.002
    )
    assert at(25.6, 2.1).species_cover.sel(species="weed_grass") == pytest.approx(0.04)
    assert at(10.1, 10.1).crop_cover == 1 and at(10.1, 10.1).weed_cover == 0
    assert np.isnan(at(29, 29).weed_cover) and np.isnan(at(29, 29).weed_density) and at(29, 29).imaged_fraction == 0
    assert float((cells.cell_area * cells.imaged_fraction).sum()) == pytest.approx(896, rel=0.002)
    assert known.summary["areas_m2"]["weed"] == pytest.approx(0.0125, rel=0.002)
    np.testing.assert_array_equal(read(known.file("density.tif")), [cells.weed_cover, cells.weed_density])
    assert read(known.file("species.tif"))[[4, 102, 60, 119], [112, 8, 60, 119]].tolist() == [DOCK, GRASS, 6, 0]


def test_plants_are_listed_with_the_doubtful(known):
    plants = geopandas.read_file(known.file("plants.gpkg"))
    assert plants[["species", "probability", "doubtful"]].values.tolist() == [
        ["weed_dock", 1, False],
        ["weed_dock", 0.2, True],
        ["weed_grass", 1, False],
    ]
    assert plants.geometry[0].distance(shapely.Point(WEST + 28.1, NORTH - 1.1)) < 1e-6
    assert plants.xmax[0] - plants.xmin[0] == pytest.approx(0.1) and plants.area_m2[0] == pytest.approx(0.01, rel=0.002)


def test_gdal_and_xarray_open_the_pixels(known):
    pixels = xr.open_zarr(known.file("pixels.zarr"))
    assert (
        pixels.classes.dtype == np.uint8
        and np.isnan(pixels.weed_probability[-1, -1])
        and pixels.rio.crs.to_epsg() == 32632
    )
    with (
        rasterio.open(known.file("classes.tif")) as tiff,
        rasterio.open(f'ZARR:"{known.file("pixels.zarr")}":/classes') as store,
    ):
        assert (
            tiff.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and tiff.nodata == 0 and tiff.colormap(1)[DOCK][0] > 200
        )
        assert store.crs == tiff.crs and store.transform.almost_equals(tiff.transform)
        assert (store.read() == tiff.read()).all() and (pixels.classes == tiff.read(1)).all()
    with rasterio.open(known.file("classes.tif"), overview_level=0) as overview:
        assert set(np.unique(overview.read())) <= {0, 1, CROP, DOCK, GRASS} and (overview.read() == CROP).any()


def test_the_simulated_field_is_mapped_well(sim, result):
    scores, truth, found = (
        geoweed.evaluate(result, sim / "truth.tif"),
        read(sim / "truth.tif"),
        read(result.file("classes.tif")),
    )
    assert scores["miou"] > 88 and scores["cell_recall"] > 90 and min(scores["iou"].values()) > 60
    assert scores["iou"]["crop"] == pytest.approx(
        100 * np.sum((truth == 2) & (found == 2)) / np.sum((truth == 2) | (found == 2)), abs=0.06
    )
    assert result.summary["areas_m2"]["doubtful"] == 0


def test_building_the_graph_reads_no_pixel(sim, model, result, monkeypatch, tmp_path):
    with monkeypatch.context() as patch, dask.config.set(scheduler=None):
        patch.setattr("geoweed.imagery.files.Files.read", None)
        mapped = geoweed.map_weeds(geoweed.open_mosaic(sim / "field.tif"), model, tile_px=1024)
    xr.testing.assert_allclose(mapped[["classes", "weed_probability"]], result.pixels)
    assert mapped.rio.crs == result.pixels.rio.crs
    mapped.to_zarr(tmp_path / "own.zarr", zarr_format=2)
    assert xr.open_zarr(tmp_path / "own.zarr").doubtful.dtype == bool
    assert geoweed.write_result(mapped, tmp_path / "out").summary["fingerprint"] == result.summary["fingerprint"]
    with pytest.raises(GeoweedError, match="cut the mosaic"):
        geoweed.write_result(mapped.isel(x=slice(50)), tmp_path / "cut")


@pytest.mark.parametrize("chunks", [None, {"band": 1, "y": 333, "x": 777}])
def test_a_users_own_array(sim, model, result, tmp_path, chunks):
    array = rioxarray.open_rasterio(sim / "field.tif", chunks=chunks).transpose("y", "x", "band")
    geoweed.write_result(geoweed.map_weeds(array, model, tile_px=1024), tmp_path / "out")
    assert_same_result(result.location, tmp_path / "out")


def test_a_rotated_grid_keeps_its_transform(sim, model, tmp_path):
    transform = Affine.translation(5e5, 5e6) @ Affine.rotation(25) @ Affine.scale(0.004, -0.004)
    image = write(
        tmp_path / "turned.tif", read(sim / "field.tif")[:, :600, :600], like=sim / "field.tif", transform=transform
    )
    result = geoweed.map_to_folder(image, model, tmp_path / "out")
    assert result.pixels.rio.transform().almost_equals(transform) and "x" not in result.pixels.coords
    plants, zones = (
        result.plants.query("not doubtful"),
        geopandas.read_file(geoweed.prescribe(result, tmp_path / "rx", rate=200).location, layer=0),
    )
    assert len(plants) and plants.intersects(zones[zones.rate > 0].union_all()).all()


@pytest.mark.parametrize("opened", [geoweed.open_mosaic, rioxarray.open_rasterio])
def test_a_cut_of_a_rotated_array_lies_where_it_did(sim, model, tmp_path, opened):
    transform = Affine.translation(5e5, 5e6) @ Affine.rotation(25) @ Affine.scale(0.004, -0.004)
    image = write(
        tmp_path / "a.tif", read(sim / "field.tif")[:, :600, :600], like=sim / "field.tif", transform=transform
    )
    found = geoweed.map_weeds(opened(image)[:, 100:, 300:], model).rio.transform()
    assert found.almost_equals(transform @ Affine.translation(300, 100), 1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda array: array.isel(x=np.r_[:300, 600:900]), "x is not evenly spaced"),
        (lambda array: array.assign_coords(y=array.y.astype("f4")), "y is not evenly spaced"),
        (lambda array: array.sel(y=slice(float(array.y.min()), float(array.y.max()))), "empty"),
        (lambda array: array.to_dataset(), "variable for each band"),
        (lambda array: array.values, "georeferenced xarray"),
    ],
)
def test_arrays_that_cannot_be_placed_are_refused(sim, model, spoil, message):
    with pytest.raises(geoweed.GeoweedError, match=message):
        geoweed.map_weeds(spoil(geoweed.open_mosaic(sim / "field.tif")), model)


def test_outside_the_boundary_is_no_data(tmp_path):
    half = write_shapes(tmp_path / "half.gpkg", [shapely.box(WEST, NORTH - 5, WEST + 2, NORTH)], to_crs=4326)
    result = painted_result(tmp_path, put(bare(5, 5), DOCK, 2, 4), boundary=half)
    assert (
        result.summary["areas_m2"]["imaged"] == pytest.approx(10, rel=0.01) and result.summary["plants"]["weeds"] == 0
    )


def closed(rgb, crop):
    """With copies of the crop over most of the soil."""
    out = rgb.copy()
    for shift in np.random.default_rng(0).integers(0, 300, (12, 2)):
        np.copyto(out, np.roll(rgb, shift, (1, 2)), where=np.roll(crop, shift, (0, 1)))
    return out


@pytest.mark.parametrize("change", ["shadow", "tint", "blur", "noisy blur", "motion", "haze", "other plants", "canopy"])
def test_unfamiliar_imagery_is_doubtful(sim, model, tmp_path, change):
    from scipy import ndimage

    rgb, truth = read(sim / "field.tif"), read(sim / "truth.tif")
    altered = {
        "shadow": lambda: rgb * 0.45,
        "tint": lambda: rgb * np.array([0.88, 1.08, 0.95])[:, None, None],
        "blur": lambda: ndimage.gaussian_filter(rgb, (0, 3, 3)),
        "noisy blur": lambda: np.random.default_rng(0).normal(ndimage.gaussian_filter(rgb, (0, 3, 3)), 1.5),
        "motion": lambda: ndimage.uniform_filter1d(rgb, 15, axis=1),
        "haze": lambda: 0.6 * rgb + 0.5 * rgb.mean(),
        "canopy": lambda: closed(rgb, truth == 2),
        "other plants": lambda: np.where(
            ndimage.maximum_filter(truth, 15) > 1, rgb * np.array([0.6, 1.3, 1.5])[:, None, None], rgb
        ),
    }[change]()
    rgb[..., :600] = altered[..., :600].clip(1, 254)
    doubt = geoweed.map_weeds(write(tmp_path / "a.tif", rgb, like=sim / "field.tif"), model).doubtful.values
    assert doubt[:, :450].mean() > 0.9 and doubt[:, 800:].mean() < 0.01


def test_an_even_carpet_of_weeds_is_not_balanced_into_soil(sim, model, tmp_path):
    rgb, truth = read(sim / "field.tif"), read(sim / "truth.tif")
    blend = (rgb[:, truth == 1].mean(axis=1) + rgb[:, truth > 2].mean(axis=1)) / 2
    carpet = np.random.default_rng(0).normal(blend[:, None, None], 4, (3, 512, 512)).astype(np.uint8)
    assert geoweed.map_weeds(write(tmp_path / "a.tif", carpet, like=sim / "field.tif"), model).doubtful.all()


def test_a_whole_result_is_replaced_only_when_asked_and_users_files_stay(sim, model, result, tmp_path, monkeypatch):
    out = shutil.copytree(result.location, tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    with pytest.raises(GeoweedError, match="--overwrite"):
        geoweed.map_to_folder(sim / "train.tif", model, out)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(job, "run_tile", lambda *_: 1 / 0)
        geoweed.map_to_folder(sim / "train.tif", model, out, overwrite=True)
    assert_same_result(result.location, out)
    with rasterio.open(out / "density.tif") as density:
        density.stats()
    geoweed.map_to_folder(sim / "train.tif", model, out, overwrite=True)
    with rasterio.open(out / "density.tif") as density:
        assert "STATISTICS_MAXIMUM" not in density.tags(1)
    assert (out / "notes.txt").read_text() == "mine" and not (out / "pixels.zarr/classes/0.2").exists()
    assert_same_result(geoweed.map_to_folder(sim / "train.tif", model, tmp_path / "clean").location, out)


def test_a_users_file_of_the_same_name_is_never_replaced(sim, model, tmp_path):
    (tmp_path / "classes.tif").write_text("mine")
    with pytest.raises(GeoweedError, match="did not write"):
        geoweed.map_to_folder(sim / "field.tif", model, tmp_path, overwrite=True)


@pytest.mark.parametrize(("change", "repeated"), [("nothing", 2), ("a lost chunk", 3), ("the image", 6)])
def test_a_resume_repeats_only_what_it_must(sim, model, result, tmp_path, monkeypatch, change, repeated):
    image, real, ran = shutil.copy(sim / "field.tif", tmp_path), job.run_tile, []

    def counted(own, tile):
        ran.append(tile)
        if len(ran) == 5:
            raise GeoweedError("the disk is full")
        real(own, tile)

    monkeypatch.setattr(job, "run_tile", counted)
    with pytest.raises(GeoweedError, match="disk is full"):
        geoweed.map_to_folder(image, model, tmp_path / "out", tile_px=1024, workers=1)
    assert not (tmp_path / "out/summary.json").exists()
    if change == "the image":
        shutil.copy(sim / "field.tif", tmp_path)
    elif change == "a lost chunk":
        next((tmp_path / "out").rglob("weed_probability/0.1")).unlink()
    geoweed.map_to_folder(image, model, tmp_path / "out", tile_px=1024)
    assert len(ran) == 5 + repeated
    assert_same_result(result.location, tmp_path / "out")


@pytest.mark.parametrize("other_cell_m", [0.25, 0.5])
def test_two_runs_on_one_folder_never_leave_a_mixed_result(sim, model, tmp_path, other_cell_m):
    errors = []

    def run(cell_m):
        try:
            geoweed.map_to_folder(sim / "field.tif", model, tmp_path / "out", tile_px=1024, cell_m=cell_m, workers=1)
        except GeoweedError as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=(cell_m,)) for cell_m in (0.25, other_cell_m)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    if not (tmp_path / "out/summary.json").exists():
        assert errors and other_cell_m != 0.25
        run(0.25)
    cell_m = json.loads((tmp_path / "out/summary.json").read_text())["settings"]["cell_m"]
    assert_same_result(
        geoweed.map_to_folder(sim / "field.tif", model, tmp_path / "clean", cell_m=cell_m).location, tmp_path / "out"
    )


def test_a_full_disk_gives_one_message(sim, tmp_path):
    import resource

    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "geoweed",
            "map",
            sim / "field.tif",
            "--model",
            sim / "model.gwm",
            "-o",
            tmp_path / "out",
        ],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000)),
    )
    assert done.returncode == 1 and "cannot write" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "out/summary.json").exists()
