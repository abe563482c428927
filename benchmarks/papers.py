"""The four papers' claims, measured."""

import time

import geopandas
import numpy as np
import rasterio
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.measure import label
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import geoweed
from benchmarks.bench import class_names, command, megapixels, timed
from geoweed.features.photo import photo_features
from geoweed.fewshot import chips, learn, photos
from geoweed.segment.relax import METHODS


def texture(bench):
    image, corner = bench.fields[0] / "test.tif", bench.fresh("corner.tif")
    with (
        rasterio.open(image) as source,
        rasterio.open(
            corner, "w", width=400, height=400, count=1, dtype="uint8", crs=source.crs, transform=source.transform
        ) as out,
    ):
        out.write(source.read(2, window=((0, 400), (0, 400))) // 4, 1)
    options = "--band", 2, "--window", 7, "--levels", 64, "--features", "asm,contrast,correlation,homogeneity,entropy"
    command("texture", corner, "-o", bench.fresh("texture.tif"))
    ours = command("texture", image, *options, "-o", bench.fresh("texture.tif")).cpu_s / megapixels(image)
    timed("grass", "-e", "-c", corner, location := bench.fresh("grass"))
    grass = "grass", location / "PERMANENT", "--exec"
    overhead = timed(*grass, "r.in.gdal", f"input={corner}", "output=grey").cpu_s
    theirs = (
        timed(*grass, "r.texture", "input=grey", "output=t", "size=7", "method=asm,contrast,corr,idm,entr").cpu_s
        - overhead
    ) / megapixels(corner)
    yield "CPU µs per pixel: geoweed", "r.texture", "ratio"
    yield f"{ours:.2f}", theirs, theirs / ours


def relaxations(bench):
    """Synthetic shapes on five grey levels 40 apart, with noise of spread 12."""
    rng, picture = np.random.default_rng(0), Image.new("L", (512, 512), 120)
    for number, (x, y, side) in enumerate(rng.uniform((0, 0, 50), (420, 420, 170), (14, 3))):
        draw = ImageDraw.Draw(picture)
        (draw.ellipse if number % 2 else draw.rectangle)((x, y, x + side, y + side), (40, 80, 160, 200)[number % 4])
    clean = np.asarray(picture)
    noises = {"Gaussian": rng.normal(0, 12, clean.shape), "exponential": rng.exponential(12, clean.shape) - 12}
    yield "relaxation", *(f"{name}: {measure}" for name in noises for measure in ("Vinet %", "ms"))
    for method in METHODS:
        row = [method]
        for noise in noises.values():
            grey = (clean + noise).clip(0, 255).astype(np.uint8)
            geoweed.segment_array(grey, method)
            start = time.perf_counter()
            found = geoweed.segment_array(grey, method)
            elapsed = time.perf_counter() - start
            row += [f"{geoweed.vinet(label(clean, connectivity=1), found):.2f}", round(1000 * elapsed)]
        yield row


def patch(bench):
    yield "mIoU from 6 clicks a class", *(field.name for field in bench.fields)
    for form in ("linear", "rbf", "soft"):
        row = [form]
        for field in bench.fields:
            drawn = geopandas.read_file(field / "train_polygons.gpkg").groupby("class").head(6)
            drawn.set_geometry(drawn.representative_point()).to_file(path := bench.fresh("labels.gpkg"))
            row.append(bench.scores(field, bench.train(field, path, method="patch", form=form))["miou"])
        yield row


def _sets(bench):
    return sorted(path.parent for path in bench.options.chips.glob("*/target")) if bench.options.chips else []


def _accuracies(describer, folder, shots, **options):
    pictures, labels, names = photos.labelled_photos(folder)
    values = describer.describe(pictures)
    return [
        learn.accuracy_over_draws(describer, values, labels, names, count, **options)["accuracy"] for count in shots
    ]


def few_shot(bench):
    shots = 1, 5, 15, 65, 80
    yield "set", "features", *(f"{count} shots" for count in shots)
    for folder in _sets(bench):
        for features in ("embedding", "texture"):
            yield folder.name, features, *_accuracies(learn.describer_of(features, "dinov2"), folder / "target", shots)
        pictures, labels, _ = photos.labelled_photos(folder / "target")
        values = np.array([photo_features(photos.read_photo(picture)) for picture in pictures])
        for name, steps in {
            "the paper's 96, RBF": [geoweed.MixedKernelSVC([1])],
            "the paper's 96, mixed kernel": [geoweed.MixedKernelSVC([0.2])],
            "the paper's 96, stepwise and mixed": [geoweed.StepwiseDiscriminant(), geoweed.MixedKernelSVC([0.2])],
        }.items():
            yield (
                folder.name,
                name,
                "",
                *(
                    _estimator_accuracy(make_pipeline(StandardScaler(), *steps), values, labels, count)
                    for count in shots[1:]
                ),
            )


def _estimator_accuracy(estimator, values, labels, shots):
    rng, scores = np.random.default_rng(0), []
    for _ in range(10):
        shown = np.isin(
            np.arange(len(labels)),
            [rng.choice(np.flatnonzero(labels == k), shots, replace=False) for k in np.unique(labels)],
        )
        scores.append(100 * estimator.fit(values[shown], labels[shown]).score(values[~shown], labels[~shown]))
    return float(np.mean(scores))


def tuning(bench, epochs=1):
    yield "set", f"loss, {epochs} epoch on the source classes", "5 shots", "15 shots"
    for folder in _sets(bench)[:1]:
        for loss in ("plain", "contrastive", "triplet"):
            geoweed.finetune(folder / "source", path := bench.fresh("tuned.gwm"), loss=loss, epochs=epochs)
            yield folder.name, loss, *_accuracies(learn.describer_of("embedding", path), folder / "target", (5, 15))


def species(bench, shots=15):
    """Pictures of labelled weeds from the training image teach a species model, beside the default model."""
    field, folder = bench.fields[0], bench.fresh("examples")
    names, model = class_names(field).split(","), bench.model(field)
    view = chips.view_of(geoweed.map_to_folder(field / "train.tif", model, bench.fresh("result")), None)
    with rasterio.open(field / "train_labels.tif") as dataset:
        truth = dataset.read(1)
    for code, name in list(enumerate(names, 1))[2:]:
        boxes = np.array(
            [
                (rows.start, columns.start, rows.stop, columns.stop)
                for rows, columns in ndimage.find_objects(ndimage.label(truth == code)[0])
            ]
        )
        (folder / name).mkdir(parents=True)
        for number, chip in enumerate(
            chips.cut_chips(view, np.random.default_rng(0).choice(boxes, shots, replace=False))
        ):
            Image.fromarray(chip).save(folder / name / f"{number}.png")
    yield "species from", *(f"IoU of {name}" for name in names[2:]), "% right, of weed pixels found"
    for title, options in {
        "the default model, all labels": {},
        f"embedding, {shots} plants each": {"species": geoweed.train_species(folder)},
        f"texture, {shots} plants each": {"species": geoweed.train_species(folder, features="texture")},
    }.items():
        scores = bench.scores(field, model, **options)
        listed, matrix = scores["confusion"]["classes"], np.array(scores["confusion"]["truth_in_rows"])
        weeds = np.ix_(*[[index for index, name in enumerate(listed) if name.startswith("weed")]] * 2)
        yield title, *(scores["iou"][name] for name in names[2:]), 100 * matrix[weeds].trace() / matrix[weeds].sum()
