"""Accuracy on labelled fields: with few labels or none, on altered images, and as a prescription."""

from unittest import mock

import geopandas
import numpy as np
import rasterio
import rasterio.warp
import shapely
from affine import Affine
from scipy import ndimage

import geoweed
from benchmarks.bench import class_names
from geoweed.features import context, regions
from geoweed.method import describe, refine
from geoweed.products.cells import WEEDY_M2
from geoweed.segment import markov

_UNTUNED_SEED = 200
"""The defaults were chosen on lower seeds."""


def _heading(bench, first):
    return first, *(field.name for field in bench.fields)


def _read(path):
    with rasterio.open(path) as dataset:
        return dataset.read().squeeze(), dataset.transform, dataset.crs


def errors_by_cause(bench):
    """Wrong pixels of weeds, as percentages of the true weeds' area. An edge is within 2 px of an agreed plant."""
    yield "field", "tool", "weeds' edges", "lost weeds", "soil as weed", "weed as crop", "crop as weed"
    soil, crop, weed = 1, 2, 3
    for field in bench.fields:
        truth = _read(field / "test_truth.tif")[0].clip(0, weed)
        for tool in ("geoweed", "unet") if bench.options.peers else ("geoweed",):
            found = _read(bench.classes(tool, field))[0].clip(soil, weed)
            edge = ndimage.maximum_filter((truth > soil) & (found > soil), 5)
            lost, false = (truth == weed) & (found == soil), (truth == soil) & (found == weed)
            confused = (truth == weed) & (found == crop), (truth == crop) & (found == weed)
            causes = (lost | false) & edge, lost & ~edge, false & ~edge, *confused
            yield field.name, tool, *(round(100 * cause.sum() / np.sum(truth == weed)) for cause in causes)


def ablation(bench):
    """Each stage is switched off for training and mapping alike."""

    def zeros(width):
        return lambda _, *arguments: np.zeros((len(arguments[-1]), width), np.float32)

    def blind(rows):
        def features(self, *arguments, real=refine.Refinement.features):
            table = real(self, *arguments)
            table[rows(len(self._probability))] = 0
            return table

        return [mock.patch.object(refine.Refinement, "features", features)]

    switches = {
        "nothing": [],
        "co-occurrence texture": [mock.patch.object(regions, "region_texture", lambda runs, region, plane, wanted: 0)],
        "rows": [mock.patch.object(context.Places, "rows", zeros(context.ROW_FEATURES))],
        "context of every kind": [
            mock.patch.object(context.Places, "rows", zeros(context.ROW_FEATURES)),
            mock.patch.multiple(describe, _NEAR_PX=1, _FAR_PX=1, _PLANT_PX=0, _SPREAD_STEPS=0),
        ],
        "Markov merging": [mock.patch.object(markov, "ITERATIONS", 0)],
        "learned filters in refinement": blind(
            lambda classes: slice(len(refine._averages(classes)), -refine._SURROUNDINGS)
        ),
        "wide surroundings in refinement": blind(lambda classes: slice(-refine._SURROUNDINGS, None)),
    }
    yield _heading(bench, "mIoU without")
    for name, patches in switches.items():
        for patch in patches:
            patch.start()
        yield (
            name,
            *(
                bench.scores(field, bench.train(field, field / "train_labels.tif") if patches else bench.model(field))[
                    "miou"
                ]
                for field in bench.fields
            ),
        )
        mock.patch.stopall()


def few_labels(bench):
    def miou(field, reshape):
        drawn = geopandas.read_file(field / "train_polygons.gpkg")
        drawn.set_geometry(reshape(drawn)).to_file(path := bench.fresh("labels.gpkg"))
        return bench.scores(field, bench.train(field, path))["miou"]

    yield _heading(bench, "mIoU from 20 shapes a class")
    for name, reshape in {
        "outlines": lambda drawn: drawn.geometry,
        "grown by 3 cm": lambda drawn: drawn.buffer(0.03),
        "points": lambda drawn: drawn.representative_point(),
    }.items():
        yield name, *(miou(field, reshape) for field in bench.fields)


def labelling_loop(bench, draws=6, added=30):
    """From 4 clicks a class, add plants in three ways. The training labels play the analyst, and judge."""
    yield "field", "draw", "4 clicks a class", f"{added} more, suggested", "at random", "half of them on mistakes"
    for field in bench.fields:
        scores = []
        for draw in range(draws):
            scores.append(_one_loop(bench, field, added, np.random.default_rng(_UNTUNED_SEED + draw)))
            yield field.name, draw + 1, *scores[-1]
        yield field.name, "mean", *np.mean(scores, axis=0)


def _one_loop(bench, field, added, rng):
    truth, transform, crs = _read(field / "train_labels.tif")
    names, patches = np.array(["", *class_names(field).split(",")]), ndimage.label(truth > 1)[0]
    plants = np.array([_middle(patches, box, number) for number, box in enumerate(ndimage.find_objects(patches), 1)])
    plants = plants[np.bincount(patches.ravel())[1:] * transform.a**2 >= WEEDY_M2]

    def miou(*clicks):
        rows, columns = np.vstack(clicks).T
        points = geopandas.points_from_xy(*(transform @ (columns + 0.5, rows + 0.5)), crs=crs)
        labels = bench.fresh("labels.gpkg")
        geopandas.GeoDataFrame({"class": names[truth[rows, columns]]}, geometry=points).to_file(labels)
        return bench.scores(field, bench.train(field, labels), field / "train.tif", field / "train_labels.tif")["miou"]

    first = [rng.choice(plants[truth[tuple(plants.T)] == code], 4, replace=False) for code in range(2, len(names))]
    start = miou(*first)
    geoweed.suggest_labels(bench.work / "result", bench.fresh("next.gpkg"), added)
    asked = geopandas.read_file(bench.work / "next.gpkg", layer="labels").geometry
    suggested = np.column_stack((~transform @ (asked.x.values, asked.y.values))[::-1]).astype(int)
    random = rng.choice(plants, added, replace=False)
    mistakes = _mistakes(truth, _read(bench.work / "result/classes.tif")[0], round(added / 4), rng)
    return start, miou(*first, suggested), miou(*first, random), miou(*first, mistakes, random[len(mistakes) :])


def _mistakes(truth, found, count, rng):
    """Clicks on crop that is mapped as weed, and as many the other way round. Large mistakes catch the eye."""
    clicks = []
    for true, mapped in ((2, 3), (3, 2)):
        patches, total = ndimage.label((truth.clip(0, 3) == true) & (found.clip(0, 3) == mapped))
        boxes, odds = ndimage.find_objects(patches), np.bincount(patches.ravel())[1:] ** 2.0
        chosen = rng.choice(total, min(count, total), replace=False, p=odds / odds.sum()) if total else []
        clicks += [_middle(patches, boxes[index], index + 1) for index in chosen]
    return np.reshape(clicks, (-1, 2)).astype(int)


def _middle(patches, box, number):
    inside = np.argwhere(patches[box] == number)
    return inside[np.argmin(np.linalg.norm(inside - inside.mean(axis=0), axis=1))] + [side.start for side in box]


def from_rows(bench):
    yield "field", "cell recall", "cell precision", "mIoU"
    for field in bench.fields:
        try:
            scores = bench.scores(field, None, rows=True)
            yield field.name, scores["cell_recall"], scores["cell_precision"], scores["miou"]
        except geoweed.GeoweedError:
            yield field.name, "no rows found", "", ""


def carry_over(bench):
    field = bench.fields[0]
    rgb, transform, crs = _read(field / "test.tif")
    degrees = rasterio.warp.reproject(
        rgb, src_transform=transform, src_crs=crs, dst_crs="EPSG:4326", resampling=rasterio.warp.Resampling.cubic
    )
    soil = ndimage.gaussian_filter(np.float32(_read(field / "test_truth.tif")[0] == 1), 0.8)
    halved = rgb.reshape(3, rgb.shape[1] // 2, 2, -1, 2).mean(axis=(2, 4)).round().astype(np.uint8)
    yield f"{field.name}'s test image", "mIoU", "doubtful %"
    for name, (values, placed, own_crs) in {
        "as it is": (rgb, transform, crs),
        "as uint16": (rgb * np.uint16(257), transform, crs),
        "with a black border": (
            np.pad(rgb, [(0, 0), (300, 300), (300, 300)]),
            transform @ Affine.translation(-300, -300),
            crs,
        ),
        "in EPSG:4326": (*degrees, "EPSG:4326"),
        "25% darker": ((rgb * 0.75).astype(np.uint8), transform, crs),
        "25% brighter": ((rgb * 1.25).clip(0, 255).astype(np.uint8), transform, crs),
        "10% greener": (
            (rgb * np.array([0.95, 1.05, 0.95])[:, None, None]).clip(0, 255).astype(np.uint8),
            transform,
            crs,
        ),
        "in haze": ((0.8 * rgb + 0.3 * rgb.mean()).astype(np.uint8), transform, crs),
        "with 60% of the saturation": ((0.6 * rgb + 0.4 * rgb.mean(axis=0)).astype(np.uint8), transform, crs),
        "on soil 30% darker": ((rgb * (1 - 0.3 * soil)).astype(np.uint8), transform, crs),
        "at twice the pixel size": (halved, transform @ Affine.scale(2), crs),
    }.items():
        shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
        with rasterio.open(
            path := bench.fresh("altered.tif"), "w", dtype=values.dtype, crs=own_crs, transform=placed, **shape
        ) as out:
            out.write(values)
        miou, areas = (
            bench.scores(field, bench.model(field), path)["miou"],
            geoweed.open_result(bench.work / "result").summary["areas_m2"],
        )
        yield name, miou, 100 * areas["doubtful"] / areas["imaged"]


def spraying(bench):
    yield (
        "field",
        "weedy cells, % of area",
        "no margin: weeds covered",
        "area",
        "defaults, moved 0.2 m the worst way: weeds covered",
        "area",
    )
    for field in bench.fields:
        truth, transform, _ = _read(field / "test_truth.tif")
        result, weed = geoweed.map_to_folder(field / "test.tif", bench.model(field), bench.fresh("result")), truth > 2
        patch = ndimage.label(weed, np.ones((3, 3)))[0][weed]
        size = np.bincount(patch)[1:]
        rows, columns = (
            (np.bincount(patch, axis)[1:] / size)[size * transform.a**2 >= 0.999 * WEEDY_M2]
            for axis in np.nonzero(weed)
        )
        x, y = transform @ (columns + 0.5, rows + 0.5)
        side, imaged_m2 = round(0.25 / transform.a), np.count_nonzero(truth) * transform.a**2
        counts = np.bincount(np.ravel_multi_index([axis // side for axis in np.nonzero(weed)], truth.shape))
        ideal = 100 * np.sum(counts * transform.a**2 >= 0.999 * WEEDY_M2) * (side * transform.a) ** 2 / imaged_m2
        row = [field.name, float(ideal)]
        for options, reach in (({"buffer_m": 0, "min_length_m": 0}, 0), ({}, 0.2)):
            zones = geopandas.read_file(
                geoweed.prescribe(result, bench.fresh("rx"), rate=200, **options).location, layer=0
            )
            on, angles = zones[zones.rate > 0].union_all(), np.radians(range(0, 360, 45))
            moved = [(x + reach * np.cos(angle), y + reach * np.sin(angle)) for angle in angles]
            covered = min(shapely.contains_xy(on, *place).mean() for place in moved)
            row += [100 * covered, 100 * on.area / imaged_m2]
        yield row
