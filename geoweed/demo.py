"""The whole journey on a simulated field."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely

from geoweed import storage, vectors
from geoweed.api import map_to_folder
from geoweed.errors import GeoweedError, GeoweedWarning
from geoweed.outputs import delivery
from geoweed.prescription.prescribe import prescribe
from geoweed.products import publish
from geoweed.simulate import CLASS_NAMES, simulate_field
from geoweed.training.evaluation import evaluate
from geoweed.training.train import train


def run_demo(out: str, overwrite: bool, say: Callable[[str], None]) -> None:
    if storage.is_url(out):
        raise GeoweedError("the demo writes to a local folder")
    folder = Path(out)
    publish.check_folder(storage.absolute(folder / "result"), overwrite)
    # Until there is a result, an earlier demo was cut off, and may simply be run again.
    with delivery(folder, overwrite=True) as files:
        say("1/4 Simulating a field: crop rows, two weed species, stones and shadows")
        simulate_field(6, 5, seed=1).write(files.folder / "train.tif", files.folder / "labels.tif")
        field = simulate_field(12, 8, seed=2, east_m=6, weeds_per_m2=0.8)
        field.write(files.folder / "field.tif", files.folder / "truth.tif")
        edge = shapely.Polygon(field.grid.corners())
        vectors.write_layer(
            files.folder / "boundary.gpkg",
            "boundary",
            np.array([edge]),
            {"name": ["Demo field"]},
            field.grid.crs,
            "Polygon",
        )
        say("2/4 Training on one part of it. The first run also compiles the kernels")
        train(files.folder / "train.tif", files.folder / "labels.tif", class_names=CLASS_NAMES, check=False).save(
            files.folder / "model.gwm"
        )
        files.claim("demo")
    say("3/4 Mapping another part")
    result = map_to_folder(
        folder / "field.tif",
        folder / "model.gwm",
        folder / "result",
        boundary=folder / "boundary.gpkg",
        overwrite=overwrite,
    )
    scores = evaluate(result, folder / "truth.tif")
    say(f"    {result.summary['plants']['weeds']} weeds. mIoU {scores['miou']}% against the simulated truth")
    say("4/4 Prescribing")
    with warnings.catch_warnings(action="ignore", category=GeoweedWarning):
        written = prescribe(
            result, folder / "rx", rate=200, dose=1.5, price=60, position_error_m="rtk", format="isoxml", overwrite=True
        )
    say(f"    {written.totals}, saving {1 - written.outcome.sprayed_share:.0%}\n")
    for name, meaning in {
        "rx/report.html": "the report: open this first",
        "result/preview.png": "the field with its weeds",
        "result/": "GeoTIFF, Zarr and GeoPackage layers, for QGIS and xarray",
        "rx/prescription.gpkg": "the spray zones",
        "rx/TASKDATA/": "the same for an ISOBUS terminal",
    }.items():
        say(f"{folder}/{name:22} {meaning}")
