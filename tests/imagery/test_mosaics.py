import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from PIL import Image

import geoweed
from geoweed import GeoweedError
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.mosaic import Mosaic
from geoweed.imagery.resample import Scale
from tests.helpers import UTM, read, write

PLACE = {"crs": UTM, "transform": Affine(0.01, 0, 5e5, 0, -0.01, 5e6)}
RGB = np.random.default_rng(0).integers(40, 220, (3, 120, 150), np.uint8)
INSIDE = np.add.outer(np.arange(120), np.arange(150)) > 70
ALPHA = INSIDE[None] * np.uint8(255)


def whole(image, **options):
    mosaic = Mosaic.open(image, **options)
    return mosaic.read(mosaic.grid.window, ("red", "green", "blue"))


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (np.vstack([RGB, ALPHA]), {"photometric": "rgb", "alpha": "yes"}),
        (np.vstack([RGB, ALPHA]), {"photometric": "minisblack"}),
        (RGB, {"mask": INSIDE}),
        (np.where(INSIDE, RGB, np.uint8(7)), {"nodata": 7}),
        (RGB * INSIDE, {}),
        (np.where(INSIDE, RGB, np.uint8(255)), {}),
        (RGB * INSIDE * np.uint16(257), {}),
        (np.where(INSIDE, RGB / 255, np.nan).astype("f4"), {}),
        (np.where(INSIDE, RGB, -10000.0).astype("f4"), {"nodata": -10000}),
        (np.where(INSIDE, RGB, np.int16(-32767)), {}),
        (RGB[::-1] * INSIDE, {"descriptions": ("Blue", "Green", "Red"), "photometric": "rgb"}),
    ],
)
def test_every_way_to_mark_the_outside(tmp_path, values, options):
    found, valid = whole(write(tmp_path / "a.tif", values, **PLACE, **options))
    assert (valid == INSIDE).all()
    assert np.corrcoef(found[:, valid].ravel(), RGB[:, valid].ravel())[0, 1] > 0.9999


def test_each_band_of_a_stacked_vrt_has_its_own_nodata(tmp_path):
    bands = ""
    for number, (name, nodata) in enumerate({"Red": 0, "Green": -1, "Blue": 0}.items()):
        path = write(tmp_path / f"{name}.tif", np.where(INSIDE | (name != "Green"), RGB[number].astype("f4"), nodata))
        bands += (
            f'<VRTRasterBand dataType="Float32"><ColorInterp>{name}</ColorInterp><NoDataValue>{nodata}</NoDataValue>'
            f"<SimpleSource><SourceFilename>{path}</SourceFilename></SimpleSource></VRTRasterBand>"
        )
    (tmp_path / "a.vrt").write_text(f'<VRTDataset rasterXSize="150" rasterYSize="120">{bands}</VRTDataset>')
    assert (whole(tmp_path / "a.vrt", pixel_size_m=0.01)[1] == INSIDE).all()


def test_a_white_stone_is_ground(tmp_path):
    values = RGB.copy()
    values[:, 50:56, 50:56] = 255
    assert whole(write(tmp_path / "a.tif", values, **PLACE))[1].all()


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_large_picture_is_decoded_once_and_again_when_it_changes(tmp_path, name):
    for seed in (0, 1):
        pixels = np.random.default_rng(seed).integers(40, 220, (1100, 1000, 4), np.uint8)
        pixels[..., 3] = 255 * (np.arange(1000) > 99 * (seed + 1))
        Image.fromarray(pixels if name == "a.png" else pixels[..., :3]).save(path := tmp_path / name, subsampling=0)
        mosaic, expected, content = Mosaic.open(path, pixel_size_m=0.01), np.array(Image.open(path)), path.read_bytes()
        mosaic.read(Window(0, 0, 9, 9), ["red"])
        path.write_bytes(content[: len(content) // 2])
        found, valid = mosaic.read(mosaic.grid.window, ("red", "green", "blue"))
        assert np.abs(found.transpose(1, 2, 0) - expected[..., :3].astype(int)).mean() < 2
        assert (valid == (pixels[..., 3] > 0)).all() if name == "a.png" else valid.all()
    with pytest.raises(GeoweedError, match="truncated"):
        whole(path, pixel_size_m=0.01)


def test_a_task_opens_its_mosaic_once(sim, monkeypatch):
    mosaic, opened, real = Mosaic.open(sim / "field.tif"), [], rasterio.open
    monkeypatch.setattr(rasterio, "open", lambda *given, **more: opened.append(real(*given, **more)) or opened[-1])
    assert len(mosaic.samples(mosaic.bands)) == 32
    assert [dataset.closed for dataset in opened] == [True]


def test_folders_of_tiles_and_of_bands(tmp_path):
    for name in ("tiles", "bands"):
        (tmp_path / name).mkdir()
    for left in (0, 100):
        write(
            tmp_path / f"tiles/{100 - left}.tif",
            RGB[..., left : left + 100],
            crs=UTM,
            transform=PLACE["transform"] @ Affine.translation(left, 0),
        )
    for name, band in zip(("red", "green", "blue"), RGB, strict=True):
        write(tmp_path / f"bands/flight_{name}.tif", band, **PLACE)
    for name in ("tiles", "bands"):
        assert (whole(tmp_path / name)[0] == RGB).all()
        assert Mosaic.open(tmp_path / name).grid.transform == PLACE["transform"]


@pytest.mark.parametrize("count", [3, 4])
def test_a_tile_s_black_border_does_not_cover_another_s_ground(tmp_path, count):
    ground = np.vstack([RGB, np.full_like(RGB[:1], 255)])[:count]
    ground[:3, 10:20, 60:70] = 15
    later = ground[..., 50:].copy()
    later[:3, :, :30] = 0
    write(tmp_path / "a.tif", ground[..., :100], **PLACE)
    write(tmp_path / "b.tif", later, crs=UTM, transform=PLACE["transform"] @ Affine.translation(50, 0))
    values, valid = whole(tmp_path)
    assert valid.all() and (values == ground[:3]).all()


@pytest.mark.parametrize("name", ["band{}.tif", "field_B{}.tif"])
def test_numbered_band_files_are_in_the_order_of_their_numbers(tmp_path, name):
    for number in range(10):
        write(tmp_path / name.format(number + 1), RGB[min(number, 2)], **PLACE)
    assert (whole(tmp_path, bands="red,green,blue" + ",skip" * 7)[0] == RGB).all()


def test_bands_in_two_orders_are_refused(tmp_path):
    for name, band in zip(("red", "green", "blue"), RGB, strict=True):
        write(tmp_path / f"flight_{name}.tif", band, **PLACE)
    with pytest.raises(GeoweedError, match="named blue, green, red"):
        whole(tmp_path, bands="red,green,blue")
    beside = PLACE | {"transform": PLACE["transform"] @ Affine.translation(150, 0)}
    other = write(tmp_path / "b.tif", RGB[::-1], descriptions=("Blue", "Green", "Red"), **beside)
    with pytest.raises(GeoweedError, match="different bands"):
        whole([write(tmp_path / "a.tif", RGB, **PLACE), other])


def test_a_folder_of_tiles_is_not_its_own_result(tmp_path):
    write(tmp_path / "a.tif", RGB, **PLACE)
    with pytest.raises(GeoweedError, match="the mosaic itself"):
        geoweed.map_to_folder(tmp_path, None, tmp_path, fallow=True)


def test_tiles_of_two_named_bands(tmp_path):
    for left in (0, 50):
        place = PLACE["transform"] @ Affine.translation(left, 0)
        path = write(tmp_path / f"{left}.tif", RGB[:2, :, left : left + 50], crs=UTM, transform=place)
        with rasterio.open(path, "r+") as tile:
            tile.descriptions = "red", "nir"
    mosaic = Mosaic.open(tmp_path)
    assert (mosaic.read(mosaic.grid.window, ("red", "nir"))[0] == RGB[:2, :, :100]).all()


def test_band_files_have_their_own_nodata_and_come_from_one_flight(tmp_path):
    bands = RGB.astype(np.uint16)
    bands[1][~INSIDE] = 65535
    for name, band in zip(("red", "green", "blue"), bands, strict=True):
        write(tmp_path / f"may_{name}.tif", band, nodata=65535, **PLACE)
    assert (whole(tmp_path)[1] == INSIDE).all()
    assert Mosaic.open([tmp_path / "may_red.tif", tmp_path / "may_green.tif"]).bands == ("red", "green")
    write(tmp_path / "june_red.tif", bands[0], **PLACE)
    with pytest.raises(GeoweedError, match="same ground"):
        Mosaic.open(tmp_path)


def test_what_a_file_does_not_say_is_asked_for(tmp_path):
    with pytest.raises(GeoweedError, match="--bands"):
        Mosaic.open(write(tmp_path / "five.tif", np.vstack([RGB, RGB[:2]]), **PLACE))
    with pytest.raises(GeoweedError, match="--bands"):
        Mosaic.open(write(tmp_path / "four.tif", np.vstack([RGB, RGB[:1]]), **PLACE)).samples(["red"])
    assert Mosaic.open(tmp_path / "four.tif", "R,G,B,NIR").bands == ("red", "green", "blue", "nir")
    Image.fromarray(RGB.transpose(1, 2, 0)).save(photo := tmp_path / "photo.png")
    with pytest.raises(GeoweedError, match="--pixel-size"):
        Mosaic.open(photo)
    assert Mosaic.open(photo, pixel_size_m=0.002).grid.pixel_size_m == pytest.approx(0.002)
    photo.with_suffix(".pgw").write_text("0.01\n0\n0\n-0.01\n500000.005\n4999999.995\n")
    assert Mosaic.open(photo, crs=UTM).grid.transform.almost_equals(PLACE["transform"])


@pytest.mark.parametrize(
    ("crs", "transform", "expected"),
    [
        (2229, Affine(0.1, 0, 6.5e6, 0, -0.1, 1.9e6), (0.03048, 0.03048)),
        (4326, Affine(1e-7, 0, 9, 0, -1e-7, 60), (0.011141, 0.00558)),
        (3857, Affine(0.02, 0, 0, 0, -0.02, 8_399_738), (0.01, 0.01)),
        (32632, Affine.translation(5e5, 5e6) @ Affine.rotation(30) @ Affine.scale(0.01, -0.02), (0.02, 0.01)),
    ],
)
def test_pixels_have_their_true_size(crs, transform, expected):
    grid = Grid(100, 100, transform, pyproj.CRS(crs).to_wkt())
    assert grid.pixel_m == pytest.approx(expected, rel=0.004)
    assert grid.pixel_areas_m2(grid.window).mean() == pytest.approx(np.prod(expected), rel=0.006)


@pytest.mark.parametrize("step", [0.5, 1.5, 3])
def test_resampling_agrees_with_pillow(step):
    scale, held = Scale(step, step), Window(0, 0, 120, 150)
    ours = scale.smoothly(RGB, held, scale.working(held))[0]
    theirs = np.asarray(Image.fromarray(RGB[0].astype("f4")).resize(ours.shape[::-1], Image.Resampling.BICUBIC))
    assert np.abs(ours - theirs)[4:-4, 4:-4].max() <= 0.6


def test_the_lazy_array_holds_the_files_pixels(sim):
    mosaic = geoweed.open_mosaic(sim / "field.tif")
    with rasterio.open(sim / "field.tif") as source:
        assert mosaic.rio.crs == source.crs and mosaic.rio.transform().almost_equals(source.transform)
    assert mosaic.chunks and (mosaic.values == read(sim / "field.tif")).all()


@pytest.mark.parametrize(
    ("name", "options", "outside"),
    [
        ("pix4d_rgba_striped", {}, 12),
        ("bright_soil_rgba", {}, 6),
        ("five_band_reflectance", {"bands": "blue,green,red,rededge,nir"}, 59),
        ("untagged_alpha", {}, 59),
        ("uint16_no_crs", {"pixel_size_m": 0.022}, 59),
        ("black_border", {}, 42),
        ("nodata_255", {}, 0),
        ("degrees_jpeg", {}, 0),
    ],
)
def test_real_files(data, tmp_path, name, options, outside):
    result = geoweed.map_to_folder(data / "orthos" / f"{name}.tif", None, tmp_path / "out", fallow=True, **options)
    assert 100 * np.mean(read(tmp_path / "out/classes.tif") == 0) == pytest.approx(outside, abs=1)
    assert (result.summary["plants"] is None) == (
        name in ("pix4d_rgba_striped", "five_band_reflectance", "degrees_jpeg")
    )
