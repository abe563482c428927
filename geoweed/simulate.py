"""A simulated field with known truth, for the demo and the tests: rows, two weed species, shadows and stones."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyproj
import rasterio
from affine import Affine
from PIL import Image, ImageDraw

from geoweed.imagery.grid import Grid
from geoweed.jit import Array

CLASS_NAMES = ("soil", "crop", "weed_broadleaf", "weed_grass")
_SOIL, _CROP, _BROADLEAF, _GRASS = 1, 2, 3, 4
ROW_SPACING_M = 0.5

# The count of leaves, their length in metres, their width as a share of that, and their colour.
_PLANTS = {
    _CROP: ((5, 9), (0.06, 0.11), 0.27, (74, 128, 58)),
    _BROADLEAF: ((4, 8), (0.018, 0.04), 0.4, (84, 122, 82)),
    _GRASS: ((4, 8), (0.035, 0.07), 0.08, (112, 138, 66)),
}


@dataclass(frozen=True)
class SimulatedField:
    rgb: Array
    """(3, y, x) uint8."""
    truth: Array
    """(y, x) codes from 1, in the order of `CLASS_NAMES`."""
    grid: Grid

    def write(self, image: Path, truth: Path | None = None) -> None:
        for path, values in ((image, self.rgb), (truth, self.truth[None])):
            if path is not None:
                options = {"count": len(values), "dtype": "uint8", "tiled": True, "compress": "deflate", "zlevel": 1}
                with rasterio.open(path, "w", driver="GTiff", **self.grid.profile(), **options) as dataset:
                    dataset.write(values)


def simulate_field(
    width_m: float, height_m: float, seed: int = 0, pixel_m: float = 0.004, east_m: float = 0,
    weeds_per_m2: float = 4, row_angle_deg: float | None = 12,
) -> SimulatedField:  # fmt: skip
    """With no `row_angle_deg` there is no crop."""
    rng, size = np.random.default_rng(seed), (round(width_m / pixel_m), round(height_m / pixel_m))

    def noise(grain_m: float) -> Array:
        coarse = rng.standard_normal([max(round(side * pixel_m / grain_m), 2) for side in size[::-1]], np.float32)
        return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))

    picture, truth, shade = Image.new("RGB", size, (136, 114, 88)), Image.new("L", size, _SOIL), Image.new("L", size)
    paint, label, shadow = (ImageDraw.Draw(image) for image in (picture, truth, shade))
    for x, y in rng.random((round(12 * width_m * height_m), 2)) * size:
        radius, grey = rng.uniform(0.004, 0.02, 2) / pixel_m, int(rng.integers(120, 205))
        box = np.array([x - radius[0], y - radius[1], x + radius[0], y + radius[1]])
        shadow.ellipse((box + 0.005 / pixel_m).tolist(), 255)
        shadow.ellipse(box.tolist(), 0)
        paint.ellipse(box.tolist(), (grey, grey - 8, grey - 20))

    places = []
    for kind in (_BROADLEAF, _GRASS):
        patchiness = np.exp(1.3 * noise(2.5)[::8, ::8].astype(np.float64))
        drawn = rng.choice(
            patchiness.size, round(weeds_per_m2 / 2 * width_m * height_m), p=patchiness.ravel() / patchiness.sum()
        )
        places += [(kind, 8 * np.array(divmod(index, patchiness.shape[1])[::-1])) for index in drawn]
    if row_angle_deg is not None:
        reach = math.hypot(width_m, height_m)
        along, across = np.meshgrid(np.arange(-reach, reach, 0.22), np.arange(-reach, reach, ROW_SPACING_M))
        sown = np.array(Affine.rotation(row_angle_deg) @ (across.ravel(), along.ravel())).T + rng.normal(
            0, 0.012, (along.size, 2)
        )
        sown = sown[(rng.random(len(sown)) > 0.1) & (np.abs(sown / (width_m, height_m) - 0.5) < 0.55).all(axis=1)]
        places += [(_CROP, point / pixel_m) for point in sown]

    outline = np.linspace(0, 2 * math.pi, 12, endpoint=False)
    for kind, centre in places:
        counts, lengths, breadth, colour = _PLANTS[kind]
        count, length, tint = rng.integers(*counts), rng.uniform(*lengths) / pixel_m, rng.normal(0, 5, 3)
        for angle in rng.uniform(0, 2 * math.pi) + 2 * math.pi * (np.arange(count) + rng.normal(0, 0.2, count)) / count:
            points = (
                length
                * rng.uniform(0.7, 1.1)
                * np.exp(1j * angle)
                * (0.5 - 0.5 * np.cos(outline) + 1j * breadth * np.sin(outline))
            )
            leaf = np.column_stack([points.real, points.imag]) + centre
            shadow.polygon((leaf + 0.2 * length).ravel().tolist(), 255)
            paint.polygon(leaf.ravel().tolist(), tuple(((colour + tint) * rng.uniform(0.85, 1.15)).astype(int)))
            label.polygon(leaf.ravel().tolist(), kind)

    codes = np.array(truth)
    light = (1 + 0.05 * noise(1.5) + 0.03 * noise(0.008)) * np.where(
        codes == _SOIL, (1 + 0.09 * noise(0.02)) * (1 - np.asarray(shade) / 700), 1
    )
    rgb = np.asarray(picture).transpose(2, 0, 1) * light.astype(np.float32) + 2.5 * rng.standard_normal(
        (3, *codes.shape), np.float32
    )
    grid = Grid(
        size[1],
        size[0],
        Affine(pixel_m, 0, 512_000 + east_m, 0, -pixel_m, 5_761_000),
        pyproj.CRS.from_epsg(32632).to_wkt(),
    )
    return SimulatedField(rgb.clip(1, 254).astype(np.uint8), codes, grid)
