"""Whole commands against the clock, and beside other tools."""

import cProfile
import os
import pstats
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import rasterio
import rasterio.shutil
from scipy import ndimage

import geoweed
from benchmarks.bench import class_names, command, megapixels, timed
from geoweed import accuracy
from geoweed.allocator import keep_freed_memory
from geoweed.imagery.mosaic import Mosaic
from geoweed.mapping.job import Job, run_column
from tests import servers


def beside_peers(bench):
    fields = bench.fields
    yield "tool", *(f"{field.name}: mIoU / weed IoU" for field in fields), "Mpx/s on the first test image", "peak GiB"
    trainings = [
        command(
            "train",
            field / "train.tif",
            "--labels",
            field / "train_labels.tif",
            "--class-names",
            class_names(field),
            "-o",
            bench.fresh(f"{field.name}.gwm"),
        )
        for field in fields
    ]
    scores = [_pair(bench.scores(field, bench.model(field))) for field in fields]
    run = _map(bench, fields[0] / "test.tif")
    yield "geoweed", *scores, megapixels(fields[0] / "test.tif") / run.wall_s, run.peak_gib
    yield (
        "geoweed's training",
        *(f"{training.wall_s:.0f} s" for training in trainings),
        "",
        max(training.peak_gib for training in trainings),
    )
    for name in bench.options.only_peers.split(",") if bench.options.peers else ():
        runs = [(*bench.peer(name, field), _peer_scores(bench, name, field)) for field in fields]
        yield name, *(scores for *_, scores in runs), f"{runs[0][0]['mpx_per_s']:.2f}", runs[0][1].peak_gib


def _pair(scores):
    return f"{scores['miou']} / {scores['role_iou']['weed']}"


def _peer_scores(bench, name, field):
    classes = sorted(geoweed.load_model(bench.model(field)).classes, key=lambda entry: entry.code)
    with rasterio.open(field / "test_truth.tif") as truth, rasterio.open(bench.classes(name, field)) as found:
        matrix = accuracy.confusion(
            truth.read(1), found.read(1).clip(1, len(classes)).astype(np.uint8), len(classes) + 1
        )
    return _pair(accuracy.scores(matrix[1:, 1:], classes))


def _map(bench, image, *options):
    way = options or ("--model", bench.model(bench.fields[0]))
    return command("map", image, *way, "-o", bench.fresh("result"))


def _covered_with(bench, wanted):
    """Fill the soil with copies of real plants of some classes, until none shows."""

    def change(pixels):
        with rasterio.open(bench.fields[0] / "test_truth.tif") as truth:
            codes = truth.read(1)
        plants = ndimage.binary_erosion(wanted(codes), iterations=2)
        rows, columns = np.nonzero(plants)
        out, bare, rng = pixels[:, :1024, :1024].copy(), np.ones((1024, 1024), bool), np.random.default_rng(0)
        while bare.any():
            at = tuple((axis + rng.integers(1024)) % 1024 for axis in (rows, columns))
            out[(..., *at)], bare[at] = pixels[:, rows, columns], False
        return out

    return change


def gigapixel(bench):
    side, field = bench.options.side, bench.fields[0]
    images = {
        "tiled, deflate": bench.mosaic("tiled", side),
        "a tenth of the pixels": bench.mosaic("tiled", round(side / 10**0.5)),
        "striped, deflate": bench.mosaic(
            "striped", side, compress="deflate", predictor=2, zlevel=1, photometric="rgb", alpha="yes"
        ),
        "closed canopy": bench.mosaic("canopy", side // 3, _covered_with(bench, lambda codes: codes == 2)),
    }
    _map(bench, field / "test.tif")
    grass = bench.peer("grass-smap", field)[0]["mpx_per_s"] if bench.options.peers else np.nan
    yield "mosaic", "Mpx", "seconds, three runs", "median Mpx/s", f"times i.smap ({grass} Mpx/s)", "peak GiB"
    for name, image in images.items():
        runs, size = sorted(_map(bench, image) for _ in range(3)), megapixels(image)
        seconds, peak = " ".join(f"{run.wall_s:.1f}" for run in runs), max(run.peak_gib for run in runs)
        yield name, round(size), seconds, size / runs[1].wall_s, size / runs[1].wall_s / grass, f"{peak:.2f}"


def stage_times(bench):
    mosaic, model = (
        Mosaic.open(bench.mosaic("tiled", bench.options.side)),
        geoweed.load_model(bench.model(bench.fields[0])),
    )
    keep_freed_memory()
    job = Job(model.balanced_view(mosaic), model, model.classes, 0.25, 5120, str(bench.fresh("stages")))
    column = [tile for tile in job.tiles() if tile.left == job.tile_px][:5]
    run_column(job, column[:1])
    (profile := cProfile.Profile()).runcall(run_column, job, column[1:])
    # A constructor goes by the name of its module.
    spent = {
        Path(path).stem if name == "__init__" else name: entry[3]
        for (path, _, name), entry in pstats.Stats(profile).stats.items()
        if "geoweed" in path
    }
    gate = spent["level"] + spent["candidates"]
    stages = {
        "decode and normalise": spent["read_own"],
        "colours and gate": spent["colours"] + gate,
        "vegetation SVM, split and texture": spent["find_vegetation"] - spent["candidates"],
        "region context and SVMs": spent["classify"] + spent["describe"],
        "Markov merging": spent["merge"],
        "refinement": spent["_refine"],
        "doubt": spent["doubtful_blocks"],
        "cells, plants and chunks": spent["write_tile"],
        "the whole tile": spent["run_tile"],
    }
    yield "stage", "CPU ns per pixel, halo included"
    pixels = sum(np.prod(tile.shape) for tile in column[1:])
    yield from ((name, 1e9 * seconds / pixels) for name, seconds in stages.items())


def _through_s3(bench, image, model):
    (logs := bench.fresh("s3")).mkdir()
    with mock.patch.dict(os.environ, servers.s3_settings()), servers.S3(logs) as s3:
        s3.store.put_file(image, "my-bucket/field.tif")
        return command("map", "s3://my-bucket/field.tif", "--model", model, "-o", "s3://my-bucket/result")


def _as_png(bench, image):
    rasterio.shutil.copy(image, path := bench.fresh("plain.png"), driver="PNG", zlevel=1, worldfile="yes")
    return path


def width(bench):
    side, field = 8192, bench.fields[0]
    model, tiled, small = bench.model(field), bench.mosaic("tiled", side), field / "test.tif"

    def five_floats(pixels):
        return np.vstack([pixels[:3], pixels[:2]]) / np.float32(255)

    def mostly_border(pixels):
        return pixels * (np.arange(pixels.shape[2]) < 300)

    in_python = (
        "import geoweed as g, sys; _, a, m, out = sys.argv; g.write_result(g.map_weeds(g.open_mosaic(a), m), out)"
    )
    runs = {
        "--help": lambda: command("--help"),
        "map, the test image": lambda: _map(bench, small),
        "prescribe that, with its report": lambda: command(
            "prescribe", bench.work / "result", "--rate", 200, "-o", bench.fresh("rx")
        ),
        "map --rows, the test image": lambda: _map(bench, small, "--rows"),
        "report on that": lambda: command("report", bench.work / "result", "-o", bench.fresh("report.html")),
        "train on 20 outlines a class": lambda: command(
            "train", field / "train.tif", "--labels", field / "train_polygons.gpkg", "-o", bench.fresh("few.gwm")
        ),
        "segment, the test image": lambda: command("segment", small, "-o", bench.fresh("regions.tif")),
        "map, 67 Mpx, deflate": lambda: _map(bench, tiled),
        "the same from Python, through xarray": lambda: timed(
            sys.executable, "-c", in_python, tiled, model, bench.fresh("result")
        ),
        "the same with --fallow": lambda: _map(bench, tiled, "--fallow"),
        "the same from S3 to S3, on loopback": lambda: _through_s3(bench, tiled, model),
        "map, 67 Mpx, JPEG": lambda: _map(
            bench,
            bench.mosaic("jpeg", side, lambda pixels: pixels[:3], tiled=True, compress="jpeg", photometric="ycbcr"),
        ),
        "map, 67 Mpx, PNG with a world file": lambda: _map(bench, _as_png(bench, tiled)),
        "map, 67 Mpx, five float bands": lambda: _map(
            bench,
            bench.mosaic("floats", side, five_floats, tiled=True),
            "--model",
            model,
            "--bands",
            "red,green,blue,rededge,nir",
        ),
        "map, 67 Mpx, all weeds": lambda: _map(
            bench, bench.mosaic("weedy", side, _covered_with(bench, lambda codes: codes > 2))
        ),
        "map, 67 Mpx, mostly border": lambda: _map(bench, bench.mosaic("border", side, mostly_border)),
    }
    yield "command", "seconds", "peak GiB"
    yield from ((name, f"{run.wall_s:.2f}", f"{run.peak_gib:.2f}") for name, start in runs.items() for run in [start()])
