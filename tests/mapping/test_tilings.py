"""The tiling, the workers and the scheduler leave no trace."""

from itertools import pairwise

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import geoweed
from geoweed.imagery import descent
from geoweed.imagery.files import Files
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.mosaic import Mosaic
from geoweed.mapping.job import in_columns
from geoweed.mapping.tile import descending, map_tile
from geoweed.method import pipeline
from geoweed.method.prediction import Prediction
from geoweed.products import plants
from geoweed.simulate import CLASS_NAMES, simulate_field
from geoweed.training.unlabelled import fallow_model
from tests.helpers import PAINTED_CLASSES, assert_same_result, read, write


@pytest.fixture(scope="module", params=["own size", "finer", "coarser", "crowded", "patch", "fallow"])
def mapped(request, sim, model, tmp_path_factory):
    pixel_m = {"finer": 0.003, "coarser": 0.007}.get(request.param, 0.004)
    field = simulate_field(6, 5, 3, pixel_m, weeds_per_m2=150 if request.param == "crowded" else 4)
    field.rgb[:, np.add(*np.indices(field.truth.shape)) < 300] = 0
    field.write(path := tmp_path_factory.mktemp("tiles") / "field.tif")
    mosaic = Mosaic.open(path)
    if request.param == "patch":
        model = geoweed.train(
            sim / "train.tif", sim / "labels.tif", class_names=CLASS_NAMES, method="patch", check=False
        )
    model = fallow_model(mosaic) if request.param == "fallow" else model
    view = model.balanced_view(mosaic)
    return view, model, map_tile(view, model, mosaic.grid.window)[0]


@settings(max_examples=8)
@given(st.floats(0, 0.9), st.floats(0, 0.9), st.integers(1, 500), st.integers(1, 500))
def test_any_tile_is_its_part_of_the_whole(mapped, down, across, height, width):
    view, model, whole = mapped
    top, left = int(down * len(whole.classes)), int(across * whole.classes.shape[1])
    tile = Window(top, left, top + height, left + width).overlap(view.mosaic.grid.window)
    for part, expected in zip(map_tile(view, model, tile)[0].planes, whole.planes, strict=True):
        np.testing.assert_array_equal(part, expected[tile.slices])


@given(st.integers(7, 130), st.integers(0, 99))
def test_plants_are_the_same_however_they_are_cut(side, seed):
    rng = np.random.default_rng(seed)
    weedy = ndimage.gaussian_filter(rng.standard_normal((120, 140)), 2) > 0.05
    codes = weedy * rng.integers(3, 5, weedy.shape, np.uint8)
    planes = np.maximum(codes, 1), weedy * rng.integers(130, 250, weedy.shape, np.uint8), codes, 0 * codes
    grid = Grid(120, 140, Affine.scale(0.02, -0.02), None)

    def found(side):
        tiles = [
            plants.find_plants(
                Prediction(*(plane[tile.slices].copy() for plane in planes)), tile, grid, PAINTED_CLASSES
            )
            for tile in grid.window.tiles(side)
        ]
        table = np.vstack([*(tile.whole for tile in tiles), plants.join_edges(tiles, plants.cut_px(grid))])
        return table[np.argsort(table[:, plants.ID])]

    table = found(side)
    np.testing.assert_array_equal(table, found(1000))
    boxes = ndimage.find_objects(ndimage.label(weedy, np.ones((3, 3)))[0])
    assert (table[:, plants.PATCH] == 0).sum() == sum(max(weedy[box].shape) <= 25 for box in boxes)
    assert table[:, plants.WEED_PIXELS].sum() == weedy.sum()


@given(st.sets(st.integers(0, 119)), st.integers(1, 40))
def test_columns_hold_every_tile_once_and_leave_no_worker_idle(done, workers):
    tiles = [tile for number, tile in enumerate(Window(0, 0, 115, 95).tiles(10)) if number not in done]
    columns = in_columns(tiles, workers)
    assert sorted(tile for column in columns for tile in column) == tiles and len(columns) >= min(workers, len(tiles))
    assert all((a.bottom, a.left) == (b.top, b.left) for column in columns for a, b in pairwise(column))


def test_a_column_reads_each_row_once(mapped, monkeypatch):
    view, model, whole = mapped
    read, real = [], Files.read
    monkeypatch.setattr(descent, "_PIECE_BYTES", 1)
    monkeypatch.setattr(Files, "read", lambda self, window, bands: read.append(window) or real(self, window, bands))
    tiles = list(view.mosaic.grid.window.strips(400))
    column = descending(view, model, tiles)
    for tile in tiles:
        np.testing.assert_array_equal(map_tile(column, model, tile)[0].classes, whole.classes[tile.slices])
    assert sum(window.shape[0] for window in read) == len(whole.classes)


def test_a_tile_worked_in_parts_is_the_same(mapped, monkeypatch):
    view, model, whole = mapped
    monkeypatch.setattr(pipeline, "_MOST_REGIONS", 1000)
    monkeypatch.setattr(pipeline, "_DENSE", 0)
    np.testing.assert_array_equal(map_tile(view, model, view.mosaic.grid.window)[0].planes, whole.planes)


def test_results_match_across_tiles_workers_and_a_cluster(sim, model, result, cluster, tmp_path):
    for name, options in {
        "a": {"tile_px": 700, "workers": 3},
        "b": {"tile_px": 2048, "scheduler": cluster.address},
    }.items():
        geoweed.map_to_folder(sim / "field.tif", model, tmp_path / name, **options)
        assert_same_result(result.location, tmp_path / name)


def test_a_striped_file_gives_what_a_tiled_one_does(sim, model, result, tmp_path):
    striped = write(tmp_path / "striped.tif", read(sim / "field.tif"), like=sim / "field.tif", compress="lzw")
    with rasterio.open(striped) as source:
        assert source.block_shapes[0][1] > 2 * 1024
    steps = set()
    geoweed.map_to_folder(striped, model, tmp_path / "out", tile_px=1024, progress=lambda _, step, *__: steps.add(step))
    assert "retiling" in steps
    assert_same_result(result.location, tmp_path / "out")
