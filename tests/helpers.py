"""Making inputs with known truth, and reading outputs with other people's readers."""

import json
from dataclasses import dataclass
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import xarray as xr
from affine import Affine

import geoweed
from geoweed.classes import assign_roles
from geoweed.method.prediction import Prediction
from geoweed.segment.pixels import Pixels

UTM, WEST, NORTH = "EPSG:32632", 612_000, 5_761_000


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read().squeeze()


def write(path, values, like=None, mask=None, descriptions=None, **profile):
    values = values[None] if values.ndim == 2 else values
    if like is not None:
        with rasterio.open(like) as source:
            profile = {"crs": source.crs, "transform": source.transform} | profile
    shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
    with rasterio.open(path, "w", **{"driver": "GTiff"} | shape | profile, dtype=values.dtype) as dataset:
        dataset.write(values)
        if mask is not None:
            dataset.write_mask(mask)
        if descriptions:
            dataset.descriptions = descriptions
    return path


def write_shapes(path, shapes, crs=UTM, to_crs=None, **columns):
    frame = geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=crs)
    (frame.to_crs(to_crs) if to_crs else frame).to_file(path)
    return path


def assert_same_result(first, second):
    first, second = Path(first), Path(second)
    for name in ("classes.tif", "density.tif", "species.tif"):
        np.testing.assert_array_equal(read(first / name), read(second / name))
    for name in ("pixels.zarr", "weeds.zarr"):
        xr.testing.assert_identical(xr.open_zarr(first / name), xr.open_zarr(second / name))
    assert geopandas.read_file(first / "plants.gpkg").equals(geopandas.read_file(second / "plants.gpkg"))
    assert (first / "preview.png").read_bytes() == (second / "preview.png").read_bytes()
    one, other = (
        json.loads((folder / "summary.json").read_text()) | {"image": 0, "fingerprint": 0} for folder in (first, second)
    )
    assert one == other


PAINTED_CLASSES = assign_roles(
    ["soil", "crop", "weed_dock", "weed_grass", "tree"], {"tree": "protect"}, keep_order=True
)
SOIL, CROP, DOCK, GRASS, TREE, FAINT, ODD = range(1, 8)


@dataclass(frozen=True)
class Painted:
    """A method that reads the answer from the image: the first band holds 20 times one of the codes above."""

    halo_px = 0

    def planes(self, bands, valid):
        return np.rint(bands[:1] / bands[1].clip(1) * 5).astype(np.uint8)

    def predict(self, planes, valid, core, classes, blur):
        out, chosen = Prediction.bare(valid.shape, classes), planes[0] > SOIL
        table = np.vstack([np.eye(5), [0.8, 0, 0.2, 0, 0], [1, 0, 0, 0, 0]]).astype(np.float32)
        out.put(Pixels.of(chosen), table[planes[0][chosen].clip(1, 7) - 1].T, classes)
        out.doubtful[planes[0] == ODD] = 1
        return out.cut(core)


def painted_result(folder, codes, pixel_m=0.025, crs=UTM, west=WEST, north=NORTH, classes=PAINTED_CLASSES, **options):
    """Map a picture of codes, where 0 is not imaged."""
    folder.mkdir(exist_ok=True, parents=True)
    bands = np.stack([codes * 20, np.full_like(codes, 100), np.full_like(codes, 100)]) * (codes > 0)
    image = write(
        folder / "painted.tif",
        bands,
        crs=crs,
        transform=Affine(pixel_m, 0, west, 0, -pixel_m, north),
        nodata=0,
        tiled=True,
    )
    model = geoweed.Model(classes, ("red", "green", "blue"), (70.0,) * 3, pixel_m, Painted())
    return geoweed.map_to_folder(image, model, folder / "result", **options)


def bare(height_m, width_m):
    return np.full((height_m * 40, width_m * 40), SOIL, np.uint8)


def put(codes, code, south_m, east_m, side_m=0.05):
    """A square with its north-west corner this far from the picture's."""
    top, left, side = round(south_m * 40), round(east_m * 40), round(side_m * 40)
    codes[top : top + side, left : left + side] = code
    return codes
