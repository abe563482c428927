"""What label files come to, pixel by pixel, on a picture whose plants are known."""

import numpy as np
import pytest
import shapely
from affine import Affine

import geoweed
from geoweed import GeoweedError, GeoweedWarning
from geoweed.classes import assign_roles
from geoweed.imagery.mosaic import Mosaic
from geoweed.training.collect import LabelledImage, collect_scenes
from geoweed.training.labels import coded_names, read_labels
from geoweed.training.pairing import files_by_image
from geoweed.training.train import untrained
from tests.helpers import DOCK, UTM, bare, painted_result, put, read, write, write_shapes

PLACE = {"crs": UTM, "transform": Affine(0.0025, 0, 5e5, 0, -0.0025, 5e6)}
CLASSES = assign_roles(["soil", "crop", "weed", "kept", "shadow"], {"kept": "protect", "shadow": "soil"}, True)
LABEL = {entry.name: label for label, entry in enumerate(CLASSES, 1)}
ROWS, COLUMNS = np.indices((200, 500))
CROP, WEED, POND = (np.hypot(ROWS - 100, COLUMNS - column) for column in (100, 250, 400))


def at(column, radius_px=0):
    point = shapely.Point(PLACE["transform"] @ (column + 0.5, 100.5))
    return point.buffer(radius_px * 0.0025) if radius_px else point


@pytest.fixture
def taught(tmp_path):
    """From files, each a path or a list of (class, shape). The crop is always clicked."""
    rgb = np.select(
        [((CROP < 12) | (WEED < 12))[..., None], POND[..., None] < 20], [(60, 130, 50), (70, 70, 130)], (130, 110, 90)
    )
    rgb = rgb + np.random.default_rng(0).normal(0, 3, rgb.shape)
    (view,) = untrained(
        [Mosaic.open(write(tmp_path / "a.tif", rgb.transpose(2, 0, 1).astype("u1"), **PLACE))], CLASSES
    )[1]

    def read_as(*files):
        paths = []
        for number, file in enumerate([[("crop", at(100))], *files]):
            if isinstance(file, list):
                names, shapes = zip(*file, strict=True)
                file = write_shapes(tmp_path / f"{number}.gpkg", shapes, **{"class": names})
            paths.append(read_labels(file, ["soil", "crop", "weed"], "class"))
        (scene,) = collect_scenes([LabelledImage(view, paths, CLASSES)])
        (_, top, left), labels = scene.origin, np.zeros(CROP.shape, np.uint8)
        labels[top : top + len(scene.labels), left : left + scene.labels.shape[1]] = scene.labels
        return labels

    return read_as


@pytest.mark.parametrize(
    ("name", "shape", "distance", "radius"),
    [
        ("kept", at(250, 40), WEED, 12),
        ("kept", at(400, 40), POND, 20),
        ("weed", shapely.LineString(at(250, 40).exterior.coords[:-2]), WEED, 12),
    ],
    ids=["a protected plant", "a pond", "a circle drawn as a line"],
)
def test_a_loose_circle_means_what_is_in_it(taught, name, shape, distance, radius):
    meant = taught([(name, shape)]) == LABEL[name]
    assert meant[distance < radius - 1].all() and meant[distance > radius + 3].sum() < 0.15 * meant.sum()


@pytest.mark.parametrize(("wrong", "right"), [(at(250, 14), at(250)), (at(250), at(250, 14)), (at(250), at(250))])
def test_a_later_file_corrects_a_plant(taught, wrong, right):
    labels = taught([("crop", wrong)], [("weed", right)])
    assert (labels[WEED < 10] == LABEL["weed"]).all() and not (labels[WEED < 30] == LABEL["crop"]).any()


def test_a_line_up_one_row_and_down_the_next_stays_a_line(tmp_path):
    line = shapely.LineString([(0, 0), (0, 10), (0.75, 10), (0.75, 0)])
    assert read_labels(write_shapes(tmp_path / "a.gpkg", [line], **{"class": ["crop"]}), [], "class").shapes[0] == line


def test_any_class_of_ground_leaves_out_its_seedlings(taught):
    labels = taught([("shadow", at(250, 60))])
    assert not labels[WEED < 12].any() and (labels[(WEED > 20) & (WEED < 55)] == LABEL["shadow"]).all()


def test_drawn_soil_corrects_a_raster_and_its_mask_holds(taught, tmp_path):
    mistake = np.hypot(ROWS - 100, COLUMNS - 175) < 20
    codes = np.select([CROP < 12, (WEED < 12) | mistake], [2, 3], 1).astype("u1")
    labels = taught(write(tmp_path / "codes.tif", codes, mask=ROWS > 20, **PLACE), [("soil", at(175, 30))])
    assert (labels[mistake] == 1).all() and (labels[WEED < 12] == LABEL["weed"]).all() and not labels[:20].any()


def test_masks_with_no_georeference_must_pair_up(tmp_path):
    image = write(tmp_path / "a.tif", np.random.default_rng(0).integers(40, 200, (3, 50, 50), "u1"))
    mask = write(tmp_path / "mask.tif", np.ones((50, 50), "u1"))
    with pytest.raises(GeoweedError, match="each image needs one label file"):
        geoweed.train([image] * 2, [mask] * 3, class_names="soil,weed", pixel_size_m=0.01)


MASK = np.select([CROP < 12, WEED < 12], [1, 2]).astype("u1")


def test_a_mask_that_counts_from_zero_is_not_taught_one_class_down(taught, tmp_path):
    with pytest.raises(GeoweedError, match="--class-names 0=soil,crop,weed"):
        taught(write(tmp_path / "mask.png", MASK, driver="PNG"), [("weed", at(250))])


@pytest.mark.parametrize("nodata", [None, 0])
@pytest.mark.parametrize("left", [0, 50])
def test_codes_may_count_from_zero(tmp_path, nodata, left):
    grid = Mosaic.open(write(tmp_path / "a.tif", np.ones((3, *MASK.shape), "u1"), **PLACE)).grid
    mask, moved = np.where(ROWS < 5, 255, MASK).astype("u1"), PLACE["transform"] @ Affine.translation(left, 0)
    path = write(tmp_path / "mask.tif", mask[:, left:], crs=UTM, transform=moved, nodata=nodata)
    names, first = coded_names("0=Soil, 1 = crop,weed")
    labels = read_labels(path, names, "class", first)
    assert labels.names == ("soil", "crop", "weed")
    np.testing.assert_array_equal(labels.read(grid, grid, grid.window), (MASK + 1) * (ROWS >= 5) * (left <= COLUMNS))


def test_a_results_own_class_names_outrank_those_for_another_raster(tmp_path):
    result = painted_result(tmp_path, put(bare(2, 2), DOCK, 1, 1))
    with pytest.warns(GeoweedWarning, match="its own class names"):
        labels = read_labels(result.file("classes.tif"), ["soil", "weed_dock", "crop"], "class")
    assert labels.names[read(result.file("classes.tif")).max() - 1] == "weed_dock"


def flight(path, pixel_m=0.0025, east_m=0):
    rgb = np.random.default_rng(0).integers(40, 200, (3, 50, 50), "u1")
    return Mosaic.open(write(path, rgb, crs=UTM, transform=Affine(pixel_m, 0, 5e5 + east_m, 0, -pixel_m, 5e6)))


def test_one_dates_labels_are_not_laid_on_another(tmp_path):
    may, june, beside = (flight(tmp_path / f"{number}.tif", east_m=east) for number, east in enumerate((0, 0.01, 9)))
    files = [
        read_labels(write_shapes(tmp_path / "a.gpkg", [at(9)], **{"class": [name]}), [], "class") for name in "abc"
    ]
    assert files_by_image(files[:2], [may, june]) == [files[:1], files[1:2]]
    assert files_by_image(files, [may, beside]) == [files, files]
    with pytest.raises(GeoweedError, match="same ground.*Name an image twice"):
        files_by_image(files, [may, june])


@pytest.mark.parametrize(("other_m", "wanted_m"), [(0.006, 0.0025), (0.03, 0.01)])
def test_a_coarser_flight_does_not_coarsen_the_model_more_than_it_must(tmp_path, other_m, wanted_m):
    flights = [flight(tmp_path / "a.tif", other_m), flight(tmp_path / "b.tif")]
    assert untrained(flights, CLASSES)[0].pixel_m == pytest.approx(wanted_m, rel=0.01)
