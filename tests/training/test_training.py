import io
import json
import zipfile

import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
import shapely
import xarray
from affine import Affine
from scipy import ndimage

import geoweed
from geoweed import GeoweedError, GeoweedWarning
from geoweed.classes import ROW_CLASSES
from geoweed.features.rows import evened, find_rows
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.mosaic import Mosaic
from geoweed.simulate import CLASS_NAMES, ROW_SPACING_M, simulate_field
from geoweed.training.labels import read_labels
from geoweed.training.outlines import interpret, largest_weeds
from geoweed.training.row_seeds import CROP, WEED, row_seeds
from geoweed.training.train import untrained
from tests import helpers
from tests.helpers import UTM, bare, painted_result, put, read, write, write_shapes


@pytest.fixture(scope="module")
def clicks(sim):
    """A point on each of 15 plants of every class."""
    truth, rows = read(sim / "labels.tif"), []
    with rasterio.open(sim / "labels.tif") as source:
        for code, name in list(enumerate(CLASS_NAMES, 1))[1:]:
            patches, count = ndimage.label(truth == code, np.ones((3, 3)))
            largest = np.argsort(-np.bincount(patches.ravel())[1:])[:15] + 1
            for row, column in ndimage.maximum_position(
                ndimage.distance_transform_edt(truth == code), patches, largest
            ):
                rows.append((name, shapely.Point(source.xy(row, column))))
    return geopandas.GeoDataFrame(rows, columns=["class", "geometry"], crs=UTM)


def miou(sim, model, tmp_path):
    return geoweed.evaluate(
        geoweed.map_to_folder(sim / "field.tif", model, tmp_path / "out"), sim / "truth.tif", CLASS_NAMES
    )["miou"]


@pytest.mark.parametrize("kind", ["clicks.geojson", "circles.shp", "clicks.kml"])
def test_loose_labels_in_any_crs(sim, clicks, tmp_path, kind):
    radius = np.where(clicks["class"] == "crop", 0.11, 0.07)
    names = [f" {name.upper()} " if index % 2 else name for index, name in enumerate(clicks["class"])]
    column = "Name" if kind.endswith("kml") else "Class"
    labels = write_shapes(
        tmp_path / kind, clicks.buffer(radius) if "circles" in kind else clicks.geometry, to_crs=4326, **{column: names}
    )
    model = geoweed.train(sim / "train.tif", labels, check=False)
    assert [entry.name for entry in model.classes] == list(CLASS_NAMES)
    assert miou(sim, model, tmp_path) > 68


def test_a_click_stops_at_a_neck_and_a_careful_outline_is_not_inferred():
    y, x = np.indices((200, 200))
    big, small = np.hypot(y - 100, x - 80) < 20, np.hypot(y - 100, x - 116) < 12
    green = np.where(big | small | ((abs(y - 100) < 3) & (abs(x - 100) < 9)), 160, 64).astype(np.uint8)

    def read_as(shape):
        return interpret(green[None], Window(0, 0, 200, 200), np.array([shape]), [2], ROW_CLASSES, 0.0025)

    labels, inferred = read_as(shapely.Point(80, 100))
    assert (labels[big] == 2).all() and not labels[small].any() and inferred[100, 90] and not inferred[100, 80]
    labels, _ = read_as(shapely.LineString([(70, 100), (120, 100)]))
    assert (labels[big | small] == 2).mean() > 0.9
    labels, inferred = read_as(shapely.Point(80.5, 100.5).buffer(19.5))
    assert (labels[big] == 2).mean() > 0.9 and not inferred[labels == 2].any()


def test_a_click_on_a_pale_weed_leaves_out_the_crop_leaf_that_it_touches():
    y, x = np.indices((200, 200))
    leaf, weed = np.hypot(y - 100, x - 80) < 20, np.hypot(y - 100, x - 108) < 16
    green = np.select([leaf, weed], [190, 130], 64).astype(np.uint8)
    click = np.array([shapely.Point(112, 100)])
    labels, _ = interpret(green[None], Window(0, 0, 200, 200), click, [3], ROW_CLASSES, 0.0025)
    assert not labels[leaf].any() and (labels[weed & ~leaf] == 3).mean() > 0.7


def test_a_click_on_a_weed_that_touches_the_crop_does_not_teach_the_crop_as_weed():
    y, x = np.indices((200, 600))
    clicked = [100, 200, 300, 424]
    weeds, crop = np.any([np.hypot(y - 100, x - at) < 8 for at in clicked], axis=0), np.hypot(y - 100, x - 400) < 22
    green, clicks = np.where(weeds | crop, 160, 64).astype(np.uint8), shapely.points(clicked, 100)

    def read_as(shapes, labels, classes=ROW_CLASSES):
        drawn = green[None], Window(0, 0, 200, 600), np.array(shapes), np.array(labels)
        return interpret(*drawn, classes, 0.0025, largest_weeds([drawn], classes, 0.0025))[0]

    labels = read_as(clicks, [3] * 4)
    assert (labels[crop] == 3).mean() < 0.15 and (labels[weeds] == 3).mean() > 0.95
    # A large weed that is outlined, or is of a large species, stays whole.
    assert (read_as([*clicks, shapely.Point(400, 100).buffer(22)], [3] * 5)[crop] == 3).mean() > 0.9
    assert (read_as(clicks, [3, 3, 3, 4], [*ROW_CLASSES, ROW_CLASSES[-1]])[crop] == 4).mean() > 0.9


@pytest.mark.parametrize("column", [100, 117], ids=["on its pale heart", "just beside it"])
def test_a_click_on_little_green_still_means_the_whole_plant(column):
    radius = np.hypot(*(np.indices((200, 200)) - 100))
    green = np.select([radius < 6, radius < 15], [130, 170], 64).astype(np.uint8)
    click = np.array([shapely.Point(column + 0.5, 100.5)])
    labels, _ = interpret(green[None], Window(0, 0, 200, 200), click, [3], ROW_CLASSES, 0.0025)
    assert (labels[radius < 15] == 3).mean() > 0.9


@pytest.mark.parametrize("form", ["linear", "rbf", "soft"])
def test_the_patch_method_learns_from_five_clicks_a_class(sim, clicks, tmp_path, form):
    clicks.groupby("class").head(5).to_file(tmp_path / "few.gpkg")
    geoweed.train(sim / "train.tif", tmp_path / "few.gpkg", method="patch", form=form, check=False).save(
        tmp_path / "patch.gwm"
    )
    assert miou(sim, tmp_path / "patch.gwm", tmp_path) > 60


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffLon;Lat;Class\r\n9,17512;52,00001;Crop \r\n\r\n;;\r\n9,17513;52,00002;weed\r\n",
        'Scouting, 12 May\n\nclass\tlatitude\tlongitude\t\n"crop"\t52.00001\t9.17512\t\nWEED\t52.00002\t9.17513\t',
        'sep=,\nx, y, class, notes\n9.17512, 52.00001, crop, "a, b"\n9.17513, 52.00002, weed',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "points.csv").write_text(text, newline="")
    labels = read_labels(tmp_path / "points.csv", [], "class")
    assert shapely.get_coordinates(labels.shapes).tolist() == [[9.17512, 52.00001], [9.17513, 52.00002]]
    assert labels.classes.tolist() == ["crop", "weed"] and labels.crs == "EPSG:4326"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"lon,lat,class\n9.1,north,weed", "line 2: lat is 'north'"),
        ("lon,lat,class\n9°3.5',52°1.25',weed".encode(), "not a number"),
        (b"lon,lat,class\n9 3.5,52 1.25,weed", "not a number"),
        (b"lon,lat,class\n9,1,52,3,weed", "line 2: more cells"),
        (b"lon,lat,kind\n9,52,weed", "--class-column"),
        ("lon,lat,class\n9,52,weed".encode("utf-16"), "UTF-8"),
        (b"lat,lon,class\n9.175,52.0,weed", "order of x and y"),
        (b"lon,lat,class\n9,52,thistle", "no role for the class 'thistle'"),
    ],
)
def test_bad_tables_name_the_cause(sim, tmp_path, content, message):
    (tmp_path / "points.csv").write_bytes(content)
    with pytest.raises(GeoweedError, match=message):
        geoweed.train(sim / "train.tif", tmp_path / "points.csv")


def test_broken_shapes_are_repaired_or_named(tmp_path):
    bow = shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)])
    path = write_shapes(tmp_path / "a.gpkg", [bow, None, bow.envelope], **{"class": ["weed", "crop", None]})
    with pytest.warns(GeoweedWarning) as notes:
        labels = read_labels(path, [], "class")
    assert shapely.area(labels.shapes).sum() == 0.5
    assert "feature 2, with no shape" in str(notes[0].message) and "feature 3, with no class" in str(notes[1].message)


def test_points_in_a_local_system_and_rows_with_no_place(tmp_path):
    local = 'LOCAL_CS["Local Coordinates (m)",UNIT["metre",1]]'
    pixels = np.random.default_rng(0).integers(40, 200, (3, 100, 100), np.uint8)
    image = write(tmp_path / "a.tif", pixels, crs=local, transform=Affine(0.01, 0, 3, 0, -0.01, 5))
    (tmp_path / "points.csv").write_text("x,y,class\n3.2,4.9,weed\n,,crop\n")
    with pytest.warns(GeoweedWarning, match="line 3, with no shape"):
        labels = read_labels(tmp_path / "points.csv", [], "class")
    placed, _ = labels.in_pixels(untrained([Mosaic.open(image)], ROW_CLASSES)[1][0])
    assert shapely.get_coordinates(placed).round().tolist() == [[20, 10]]


def test_no_layer_is_dropped_in_silence(tmp_path):
    spot = [shapely.Point(9, 52)]
    for layer, columns in {"one": {"class": ["crop"]}, "two": {"Name": ["weed"]}}.items():
        geopandas.GeoDataFrame(columns, geometry=spot, crs=4326).to_file(tmp_path / "two.gpkg", layer=layer)
    with pytest.warns(GeoweedWarning, match="left out layer two"):
        assert read_labels(tmp_path / "two.gpkg", [], "class").names == ("crop",)
    point = "<Point><coordinates>9,52</coordinates></Point>"
    data = '<ExtendedData><Data name="class"><value>crop</value></Data></ExtendedData>'
    (tmp_path / "two.kml").write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Folder><name>one</name><Placemark>{data}{point}'
        f"</Placemark></Folder><Folder><name>two</name><Placemark><name>weed</name>{point}</Placemark></Folder>"
        "</Document></kml>"
    )
    assert read_labels(tmp_path / "two.kml", [], "class").names == ("crop", "weed")


def test_a_mask_with_no_georeference_follows_its_resampled_image(tmp_path):
    codes = np.random.default_rng(0).integers(1, 3, (20, 20), np.uint8).repeat(2, 0).repeat(2, 1)
    labels = read_labels(write(tmp_path / "mask.png", codes, driver="PNG"), ["soil", "weed"], "class")
    image = Grid(40, 40, Affine(0.01, 0, 5e5, 0, -0.01, 5e6), UTM)
    working = image.coarsened(2, 2)
    assert (labels.read(image, working, working.window) == codes[::2, ::2]).all()


def test_shapes_find_their_image_whatever_file_they_are_in(sim, clicks, tmp_path):
    clicks[::2].to_file(tmp_path / "a.gpkg")
    beside = [shapely.Point(rasterio.open(sim / "field.tif").xy(600, 1500)), shapely.Point(0, 0)]
    write_shapes(
        tmp_path / "b.gpkg", [*clicks.geometry[1::2], *beside], **{"class": [*clicks["class"][1::2], "soil", "soil"]}
    )
    with pytest.warns(GeoweedWarning, match="b.gpkg: left out what is off the image: feature 24$"):
        images, files = [sim / "train.tif", sim / "field.tif"], [tmp_path / "a.gpkg", tmp_path / "b.gpkg"]
        geoweed.train(images, files, method="patch", check=False)


def test_labels_drawn_in_qgis_on_an_image_with_no_georeference(sim, clicks, tmp_path):
    with rasterio.open(sim / "train.tif") as source:
        columns, rows = ~source.transform @ (clicks.geometry.x.values, clicks.geometry.y.values)
        image, pixel_m = write(tmp_path / "plain.tif", source.read()), source.res[0]
    labels = write_shapes(
        tmp_path / "a.gpkg", shapely.points(columns, -rows), None, **{"class": clicks["class"].values}
    )
    model = geoweed.train(image, labels, pixel_size_m=pixel_m, method="patch", check=False)
    assert miou(sim, model, tmp_path) > 60
    geoweed.suggest_labels(
        geoweed.map_to_folder(image, model, tmp_path / "b", pixel_size_m=pixel_m), tmp_path / "b.gpkg"
    )
    asked = geopandas.read_file(tmp_path / "b.gpkg", layer="labels").geometry
    assert np.mean(read(sim / "labels.tif")[-asked.y.astype(int), asked.x.astype(int)] > 1) > 0.7


def test_a_class_with_no_labels_is_refused(sim):
    with pytest.raises(GeoweedError, match="'weed_dock' has no labels"):
        geoweed.train(sim / "train.tif", sim / "labels.tif", class_names=[*CLASS_NAMES, "weed_dock"])


def test_a_protected_class_need_not_be_green(sim, tmp_path):
    for image, labels in (("train", "labels"), ("field", "truth")):
        rgb, codes = read(sim / f"{image}.tif"), read(sim / f"{labels}.tif")
        for top, left in ((100, 150), (600, 700)):
            part = np.s_[top : top + 200, left : left + 250]
            rgb[(..., *part)], codes[part] = (
                np.random.default_rng(0).normal((60, 70, 130), 4, (200, 250, 3)).transpose(2, 0, 1),
                5,
            )
        write(tmp_path / f"{image}.tif", rgb, like=sim / f"{image}.tif")
        write(tmp_path / f"{labels}.tif", codes, like=sim / f"{image}.tif")
    model = geoweed.train(
        tmp_path / "train.tif",
        tmp_path / "labels.tif",
        class_names=[*CLASS_NAMES, "pond"],
        roles={"Pond": "protect"},
        check=False,
    )
    assert (
        geoweed.evaluate(
            geoweed.map_to_folder(tmp_path / "field.tif", model, tmp_path / "out"), tmp_path / "truth.tif"
        )["iou"]["pond"]
        > 95
    )


def test_held_out_accuracy_foretells_a_new_field(sim, model, result):
    assert model.accuracy["miou"] == pytest.approx(geoweed.evaluate(result, sim / "truth.tif")["miou"], abs=5)


@pytest.mark.parametrize("change", ["uint16", "darker", "float", "greener", "hazy", "coarser"])
def test_a_model_carries_over(sim, model, result, tmp_path, change):
    rgb, options = read(sim / "field.tif"), {}
    if change == "coarser":
        with rasterio.open(sim / "field.tif") as source:
            options["transform"] = source.transform @ Affine.scale(2)
    values = {
        "uint16": rgb * np.uint16(60),
        "darker": (rgb * 0.7).astype(np.uint8),
        "greener": (rgb * np.array([0.8, 1, 0.8])[:, None, None]).astype(np.uint8),
        "hazy": (rgb * 0.65 + 55).astype(np.uint8),
        "float": rgb / np.float32(255),
        "coarser": rgb.reshape(3, 625, 2, 1125, 2).mean(axis=(2, 4)).astype(np.uint8),
    }[change]
    other = geoweed.map_to_folder(
        write(tmp_path / "a.tif", values, like=sim / "field.tif", **options), model, tmp_path / "out"
    )
    before, after = (geoweed.evaluate(each, sim / "truth.tif")["miou"] for each in (result, other))
    assert after > before - {"coarser": 14, "hazy": 5}.get(change, 1) and other.summary["areas_m2"]["doubtful"] < 1
    assert any("a cast of" in note for note in other.summary["notes"]) == (change == "greener")
    assert (other.summary["image"]["saturation"] > 1) == (change == "hazy")


def test_pale_plants_on_the_same_soil_are_not_taken_for_haze(sim, model, tmp_path):
    rgb, truth = read(sim / "field.tif"), read(sim / "truth.tif")
    rgb[:, truth > 1] = 0.6 * rgb[:, truth > 1] + 0.4 * rgb[:, truth == 1].mean(axis=1, keepdims=True)
    assert model.balanced_view(Mosaic.open(write(tmp_path / "a.tif", rgb, like=sim / "field.tif"))).saturation == 1


@pytest.mark.parametrize(("change", "cause"), [("wet", "after rain"), ("fog", "thick haze")])
def test_a_flight_beyond_repair_is_all_doubtful(sim, model, tmp_path, change, cause):
    rgb, truth = read(sim / "train.tif"), read(sim / "labels.tif")
    values = np.where(truth == 1, 0.6 * rgb, rgb) if change == "wet" else 0.42 * rgb + 90
    path = write(tmp_path / "a.tif", values.astype(np.uint8), like=sim / "train.tif")
    summary = geoweed.map_to_folder(path, model, tmp_path / "out").summary
    assert (
        summary["areas_m2"]["doubtful"] == pytest.approx(summary["areas_m2"]["imaged"])
        and cause in summary["notes"][-1]
    )


def test_no_training_image_is_unlike_the_model(sim, model, tmp_path):
    rgb, truth = read(sim / "train.tif"), read(sim / "labels.tif")
    images = rgb, np.where(truth == 1, 0.6 * rgb, rgb), 0.65 * rgb + 55
    mosaics = [
        Mosaic.open(write(tmp_path / f"{number}.tif", own.astype(np.uint8), like=sim / "train.tif"))
        for number, own in enumerate(images)
    ]
    views = [model.view(mosaic, mosaic.exposure(mosaic.samples(model.bands))) for mosaic in mosaics]
    wider = model.with_contrast_of(views, [views[0].read(views[0].grid.window)])
    assert [(view.saturation, view.doubt) for view in map(wider.balanced_view, mosaics)] == [(1, "")] * 3


def beside(rgb, colour, width):
    """An image with other ground on its right."""
    ground = np.random.default_rng(0).normal(1, 0.03, (rgb.shape[1], width)) * np.array(colour)[:, None, None]
    return np.dstack([rgb, ground.astype(np.uint8)])


@pytest.mark.parametrize(("ground", "colour"), [("hedge", (35, 60, 28)), ("red soil", (160, 95, 65))])
def test_other_ground_beside_the_field_leaves_its_map_alone(sim, model, tmp_path, ground, colour):
    rgb, way = read(sim / "train.tif"), {"model": model} if ground == "hedge" else {"fallow": True}
    alone, framed = (
        geoweed.map_weeds(write(tmp_path / name, values, like=sim / "train.tif"), **way).classes.values[:, :1100]
        for name, values in (("a.tif", rgb), ("b.tif", beside(rgb, colour, 2000)))
    )
    assert np.mean(alone != framed) < 0.01


def test_a_thin_even_carpet_is_no_second_soil(tmp_path):
    nir = np.where(np.arange(600) < 400, 117, 170) + np.random.default_rng(0).normal(0, 2, (400, 600))
    image = write(
        tmp_path / "a.tif",
        np.stack([nir, *np.full((2, 400, 600), 100)]).astype(np.uint8),
        crs=UTM,
        transform=Affine(0.03, 0, 5e5, 0, -0.03, 5e6),
    )
    found = geoweed.map_weeds(image, fallow=True, bands="nir,green,red").classes.values
    assert (found[:, :390] == 1).all() and (found[:, 410:] == 2).all()


@pytest.mark.parametrize("width", [40, 300])
def test_grass_along_the_rows_is_not_the_usual_plant(width):
    y, x = np.indices((600, 900))
    crop = (x % 50 < 4) & (y % 30 < 4) & (x < 850 - width)
    seeds = row_seeds(crop | (x >= 900 - width), 0.01).labels
    assert np.mean(seeds[crop] == CROP) > 0.9 and not seeds[:, -width:].any()


def test_truth_that_counts_from_zero_is_pointed_out(sim, result, tmp_path):
    with pytest.warns(GeoweedWarning, match="--class-names 0="):
        geoweed.evaluate(result, write(tmp_path / "a.tif", read(sim / "truth.tif") - 1, like=sim / "truth.tif"))


def test_fallow(tmp_path):
    for name, weeds in (("bare", 0), ("weedy", 5)):
        simulate_field(5, 4, 4, weeds_per_m2=weeds, row_angle_deg=None).write(
            tmp_path / f"{name}.tif", tmp_path / "truth.tif"
        )
        result = geoweed.map_to_folder(tmp_path / f"{name}.tif", None, tmp_path / name, fallow=True)
        assert result.summary["plants"]["weeds"] == pytest.approx(weeds * 20, rel=0.25)
    assert geoweed.evaluate(result, tmp_path / "truth.tif", CLASS_NAMES)["cell_recall"] > 90
    with pytest.raises(GeoweedError, match="no crop rows"):
        geoweed.map_to_folder(tmp_path / "weedy.tif", None, tmp_path / "rows", rows=True)


def test_rows_teach_a_model_and_are_written_as_lines(sim, tmp_path):
    result = geoweed.map_to_folder(sim / "field.tif", None, tmp_path / "out", rows=True)
    scores = geoweed.evaluate(result, sim / "truth.tif", CLASS_NAMES)
    assert scores["cell_recall"] > 65 and scores["cell_precision"] > 70
    assert geoweed.load_model(tmp_path / "out/model.gwm").hash == result.summary["model"]["hash"]
    lines = geopandas.read_file(tmp_path / "out/rows.gpkg")
    assert lines.length.sum() == pytest.approx(45 / ROW_SPACING_M, rel=0.15) and lines.length.max() > 4
    assert lines.spacing_m.median() == pytest.approx(ROW_SPACING_M, rel=0.1)
    (x0, y0), *_, (x1, y1) = lines.geometry[lines.length.idxmax()].coords
    assert np.degrees(np.arctan((x1 - x0) / (y1 - y0))) == pytest.approx(12, abs=1.5)
    geoweed.map_to_folder(sim / "train.tif", tmp_path / "out/model.gwm", tmp_path / "out", overwrite=True)
    assert (tmp_path / "out/model.gwm").exists() and not (tmp_path / "out/rows.gpkg").exists()


def test_rows_are_followed_round_a_curve():
    radius, whole = np.hypot(*(np.indices((384, 384)) + 300.5)), Window(0, 0, 384, 384)
    cover = (np.abs(radius % 20 - 10) < 2) & (np.random.default_rng(0).random(radius.shape) < 0.5)
    middles = np.vstack([found.segments().mean(axis=1) for found in find_rows(cover, whole, whole)])
    assert len(middles) > 100 and np.percentile(np.abs(np.hypot(*(middles + 300).T) % 20 - 10), 90) < 3


def test_a_few_large_plants_do_not_hide_the_rows_of_small_ones():
    (y, x), whole, rng = np.indices((256, 256)), Window(0, 0, 256, 256), np.random.default_rng(0)
    cover = np.zeros(whole.shape)
    for row, column in np.mgrid[5:256:10, 12:256:25].reshape(2, -1).T:
        radius = rng.choice([0, 2, 9], p=[0.2, 0.76, 0.04])
        cover[np.hypot(y - row - rng.normal(0, 3), x - column - rng.normal(0, radius / 1.5)) < radius] = 1
    spacings = [found.spacing for found in find_rows(evened(cover), whole, whole)]
    assert len(spacings) >= 14 and spacings == pytest.approx([25] * len(spacings), rel=0.1)


def test_rows_seed_no_crop_where_weeds_are_as_dense_as_it():
    """Rows every 50 px, and on the right as many plants again between them."""
    y, x = np.indices((600, 900))
    dots = (y % 10 < 6) & (x % 10 < 6)
    plants = dots & ((y % 50 < 10) | ((x > 600) & (np.random.default_rng(0).random((60, 90)) < 0.7)[y // 10, x // 10]))
    seeds, in_row, *_ = row_seeds(plants, 0.01)
    assert in_row[plants & (x < 400)].mean() > 0.9 and not in_row[:, 750:].any()
    assert np.mean(seeds[plants & (x < 400)] == CROP) > 0.9 and not (seeds[:, 750:] == CROP).any()
    assert (seeds[plants & (y % 50 >= 20) & (y % 50 < 40)] == WEED).mean() > 0.3


def test_layers_to_label(sim, result, tmp_path):
    geoweed.new_labels(sim / "field.tif", tmp_path / "new.gpkg", "soil,crop,<dock>")
    empty, styles = (geopandas.read_file(tmp_path / "new.gpkg", layer=name) for name in ("labels", "layer_styles"))
    assert empty.empty and empty.crs == UTM and "class" in empty and "&lt;dock&gt;" in styles.styleQML[0]
    with pytest.raises(GeoweedError, match="never replaced"):
        geoweed.suggest_labels(result, tmp_path / "new.gpkg")
    geoweed.suggest_labels(result, tmp_path / "next.gpkg", 10)
    asked = geopandas.read_file(tmp_path / "next.gpkg", layer="labels")
    assert asked.geometry.nunique() == 10 and asked["class"].isna().all() and asked.suggested.nunique() > 1
    x, y = (xarray.DataArray(at.values) for at in (asked.geometry.x, asked.geometry.y))
    truth = rioxarray.open_rasterio(sim / "truth.tif")[0].sel(x=x, y=y, method="nearest").values
    assert (truth[asked.suggested == "crop"] == 2).any() and (truth > 1).sum() >= 8


def test_suggestions_from_a_closed_canopy_few_plants_or_none(tmp_path):
    def asked(name, codes):
        geoweed.suggest_labels(painted_result(tmp_path / name, codes), tmp_path / f"{name}.gpkg", 12)
        return geopandas.read_file(tmp_path / f"{name}.gpkg", layer="labels").suggested.value_counts().to_dict()

    def weedy(codes):
        return put(put(codes, helpers.DOCK, 1.1, 1.1, 0.2), helpers.GRASS, 3.1, 2.1, 0.2)

    assert asked("few", weedy(bare(5, 5))) == {"weed_dock": 1, "weed_grass": 1}
    assert asked("canopy", weedy(put(bare(5, 5), helpers.CROP, 0, 0, 5))) == {
        "crop": 10,
        "weed_dock": 1,
        "weed_grass": 1,
    }
    with pytest.raises(GeoweedError, match="no plants"):
        asked("none", bare(5, 5))


@pytest.mark.parametrize("harm", ["cut", "pickle", "shape", "newer"])
def test_a_harmed_model_file_is_refused(sim, tmp_path, harm):
    with zipfile.ZipFile(sim / "model.gwm") as source, zipfile.ZipFile(tmp_path / "bad.gwm", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("plants/landmarks.npy") and harm in ("pickle", "shape"):
                np.save(buffer := io.BytesIO(), np.array([[{}]]) if harm == "pickle" else np.zeros((3, 3)))
                content = buffer.getvalue()
            target.writestr(
                name,
                json.dumps(json.loads(content) | {"version": 99})
                if harm == "newer" and name == "model.json"
                else content,
            )
    if harm == "cut":
        (tmp_path / "bad.gwm").write_bytes((sim / "model.gwm").read_bytes()[:9000])
    with pytest.raises(GeoweedError, match="upgrade" if harm == "newer" else "damaged"):
        geoweed.load_model(tmp_path / "bad.gwm")
