"""What the sections share: fields, their models, large mosaics and a stopwatch for whole commands."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import rasterio

import geoweed
from geoweed.imagery.grid import Window

# A child's peak memory starts from its parent's, so a small process in between does the measuring.
_METER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 2**20)
sys.exit(code)
"""


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_gib: float
    printed: str


def timed(*words):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-S", "-c", _METER, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    printed, _, used = done.stdout.strip().rpartition("\n")
    return Run(time.perf_counter() - start, *map(float, used.split()), printed)


def command(*words):
    return timed(sys.executable, "-m", "geoweed", *words)


def megapixels(path):
    with rasterio.open(path) as dataset:
        return dataset.width * dataset.height / 1e6


def class_names(field):
    return (field / "classes.txt").read_text().strip()


@dataclass
class Bench:
    options: object
    work: object

    @property
    def fields(self):
        """The one with the most classes comes first, and serves for timing."""
        found = [path.parent.resolve() for path in self.options.fields.glob("*/classes.txt")]
        return sorted(found, key=lambda field: (len(class_names(field).split(",")), field.name), reverse=True)

    def fresh(self, name):
        self.work.mkdir(parents=True, exist_ok=True)
        path = self.work / name
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        return path

    def train(self, field, labels, **options):
        return geoweed.train(field / "train.tif", labels, class_names=class_names(field), check=False, **options)

    def model(self, field):
        if not (path := self.work / f"{field.name}.gwm").exists():
            self.train(field, field / "train_labels.tif").save(path)
        return path

    def scores(self, field, model, image=None, truth=None, **options):
        result = geoweed.map_to_folder(image or field / "test.tif", model, self.fresh("result"), **options)
        return geoweed.evaluate(result, truth or field / "test_truth.tif", class_names(field))

    def peer(self, name, field):
        """Returns its own timing of the mapping, and the run as a whole."""
        run = timed(
            sys.executable,
            self.options.peers,
            name,
            field,
            self.fresh(f"{name}-{field.name}"),
            "--steps",
            self.options.unet_steps,
        )
        return json.loads(run.printed.splitlines()[-1]), run

    def classes(self, tool, field):
        """The path of a tool's map of a field's test image. A peer's is kept from its last run."""
        if tool == "geoweed":
            return geoweed.map_to_folder(field / "test.tif", self.model(field), self.fresh("result")).file(
                "classes.tif"
            )
        if not (path := self.work / f"{tool}-{field.name}/classes.tif").exists():
            self.peer(tool, field)
        return path

    def mosaic(self, name, side, change=lambda pixels: pixels, **profile):
        """The first field's test image, reflected out to a square. By default tiled RGBA with deflate."""
        if (path := self.work / f"{name}-{side}.tif").exists():
            return path
        with rasterio.open(self.fields[0] / "test.tif") as source:
            pixels = change(np.vstack([source.read(), source.dataset_mask()[None]]))
            profile = {
                "crs": source.crs,
                "transform": source.transform,
                "count": len(pixels),
                "dtype": pixels.dtype,
            } | (
                profile
                or {
                    "tiled": True,
                    "compress": "deflate",
                    "predictor": 2,
                    "zlevel": 1,
                    "photometric": "rgb",
                    "alpha": "yes",
                }
            )
        rows, columns = (np.pad(np.arange(length), (0, side), "symmetric")[:side] for length in pixels.shape[1:])
        blocks = {"blockxsize": 512, "blockysize": 512} if profile.get("tiled") else {}
        with rasterio.open(
            path, "w", width=side, height=side, bigtiff="yes", num_threads="all_cpus", **blocks, **profile
        ) as out:
            for top in range(0, side, 512):
                out.write(
                    pixels[:, rows[top : top + 512]].take(columns, 2),
                    window=Window(top, 0, min(top + 512, side), side).spans,
                )
        return path
