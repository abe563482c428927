import geopandas
import numpy as np
import pytest
import shapely
from skimage.measure import label

import geoweed
from geoweed.segment.relax import METHODS
from geoweed.segment.split import split
from tests.helpers import read, write, write_shapes


def scene(height, width, noise=10):
    """Discs and a band that cross every block's edge."""
    rows, columns = np.indices((height, width))
    grey = np.where(np.abs(rows - columns / 3 - height / 4) < 40, 130, 80)
    for row, column, level in ((0.75, 0.3, 180), (0.2, 0.78, 30), (0.8, 0.8, 210)):
        grey[np.hypot(rows - row * height, columns - column * width) < height / 7] = level
    return (grey + np.random.default_rng(0).normal(0, noise, grey.shape)).clip(1, 254).astype(np.uint8), label(grey)


def test_vinet():
    halves = np.repeat([1, 2], 50)
    assert geoweed.vinet(halves, 7 - halves) == 0 and geoweed.vinet(halves, np.ones(100)) == 50
    assert geoweed.vinet(halves, np.repeat([1, 2, 3], [50, 40, 10])) == pytest.approx(10)


def test_the_split_leaves_no_small_region_and_keeps_edges():
    grey, truth = scene(200, 300)
    regions = split(grey, np.ones(grey.shape, bool))
    overlap = np.zeros((len(regions) + 1, truth.max() + 1))
    np.add.at(overlap, (regions.plane(), truth), 1)
    assert regions.area.min() >= 25 and overlap.max(axis=1).sum() > 0.98 * grey.size


@pytest.mark.parametrize("method", METHODS)
def test_every_relaxation_finds_the_regions_with_no_seams(tmp_path, method):
    grey, truth = scene(1200, 1300)
    grey[:30, :30], truth[:30, :30] = 0, 0
    count = geoweed.write_segments(
        write(tmp_path / "a.tif", grey, nodata=0), tmp_path / "regions.tif", method=method, polygons=tmp_path / "a.gpkg"
    )
    found, polygons = read(tmp_path / "regions.tif"), geopandas.read_file(tmp_path / "a.gpkg").sort_values("region")
    assert geoweed.vinet(truth, found) < 2 and not found[:30, :30].any()
    assert label(found, connectivity=1).max() == found.max() == count == len(polygons)
    assert (
        polygons.is_valid.all()
        and polygons.area.tolist() == np.bincount(found.ravel())[1:].tolist() == polygons.pixels.tolist()
    )
    assert polygons["mean"].values == pytest.approx(
        np.bincount(found.ravel(), grey.ravel())[1:] / polygons.pixels.values
    )


def test_the_image_is_never_replaced_and_skipped_bands_do_not_count(tmp_path):
    grey = scene(100, 120)[0]
    image = write(
        tmp_path / "a.tif", np.stack([grey, grey, grey, grey.T.reshape(grey.shape)]), photometric="minisblack"
    )
    (tmp_path / "link").symlink_to(tmp_path)
    for analyse, out in ((geoweed.write_segments, image), (geoweed.write_texture, tmp_path / "link/a.tif")):
        with pytest.raises(geoweed.GeoweedError, match="the image itself"):
            analyse(image, out, overwrite=True)
    with pytest.raises(geoweed.GeoweedError, match="must end in"):
        geoweed.write_segments(image, tmp_path / "b.tif", polygons=tmp_path / "b.shp")
    with pytest.raises(geoweed.GeoweedError, match=r"must end in \.tif"):
        geoweed.write_segments(image, tmp_path / "b.gpkg", polygons=tmp_path / "b.gpkg")
    named = write(tmp_path / "named.tif", np.stack([grey * 0, grey]), descriptions=("mean", "Contrast"))
    geoweed.write_segments(named, tmp_path / "d.tif", band="contrast")
    geoweed.write_segments(image, tmp_path / "b.tif", bands="red,green,blue,skip")
    geoweed.write_segments(write(tmp_path / "grey.tif", grey), tmp_path / "c.tif")
    assert (read(tmp_path / "b.tif") == read(tmp_path / "c.tif")).all()
    assert (read(tmp_path / "d.tif") == read(tmp_path / "c.tif")).all()


def test_overwrite_replaces_only_what_these_commands_wrote(tmp_path):
    image, other = (write(tmp_path / name, scene(100, 120)[0]) for name in ("a.tif", "other.tif"))
    labels = write_shapes(tmp_path / "labels.gpkg", [shapely.Point(0, 0)])
    (table := tmp_path / "yield.csv").write_text("region,tonnes\n1,40\n")
    before = [path.read_bytes() for path in (other, labels, table)]
    for run in (
        lambda: geoweed.write_segments(image, other, overwrite=True),
        lambda: geoweed.write_segments(image, tmp_path / "b.tif", polygons=labels, overwrite=True),
        lambda: geoweed.write_texture(image, table, overwrite=True),
    ):
        with pytest.raises(geoweed.GeoweedError, match="never replaced"):
            run()
    assert before == [path.read_bytes() for path in (other, labels, table)]
    for _ in range(2):
        geoweed.write_segments(image, tmp_path / "b.tif", polygons=tmp_path / "b.gpkg", overwrite=True)
        geoweed.write_texture(image, tmp_path / "c.tif", features="asm", directions="each", overwrite=True)
        geoweed.write_texture(image, tmp_path / "c.csv", band="grey", distance=10, directions="spread", overwrite=True)


@pytest.mark.parametrize("method", ["pixel", "multiscale"])
def test_a_picture_with_one_peak_is_still_divided(method):
    ramp = np.tile(np.linspace(20, 230, 200), (100, 1)) + np.random.default_rng(0).normal(0, 3, (100, 200))
    regions = geoweed.segment_array(ramp.astype(np.uint8), method)
    assert max(ramp[regions == number].std() for number in np.unique(regions)) < 12


def test_arrays_that_kernels_cannot_take_are_refused():
    grey = scene(60, 80)[0]
    for wrong in (grey * np.uint16(257), grey / 255, grey[None], np.dstack([grey] * 3)):
        with pytest.raises(geoweed.GeoweedError, match=r"uint8 of shape \(y, x\)"):
            geoweed.segment_array(wrong)
    with pytest.raises(geoweed.GeoweedError, match="two-scale"):
        geoweed.segment_array(grey, "two_scale")
    with pytest.raises(geoweed.GeoweedError, match="differ in shape"):
        geoweed.vinet(grey, grey.T)
    mask = np.uint8(255) * (grey > 100)
    assert ((geoweed.segment_array(grey, valid=mask) > 0) == (mask > 0)).all()
