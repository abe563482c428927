"""One tile: read it with its halo, run the method, and give the result back on the mosaic's own pixels."""

import math

import numpy as np

from geoweed.features.colour import block_sums
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.view import MOST_ENLARGEMENT, View, working_scale
from geoweed.jit import Array
from geoweed.method.prediction import ALIGN_PX, NO_PROBABILITY, Prediction
from geoweed.model import Model

CHUNK_PX = 1024
"""The side of a storage chunk. Tiles are whole chunks, as two tasks that write into one would lose pixels."""
_BUDGET_BYTES = 560e6
_LARGEST_TILE_PX = 5120
_UNJUDGEABLE = MOST_ENLARGEMENT * 5 / 3
"""Pixels this many times the model's show nothing that it knows."""


def tile_side(grid: Grid, dtype: str, model: Model, wanted_px: int | None) -> int:
    """The side asked for, or else the largest that fits a worker thread's memory, in whole chunks."""
    if wanted_px is None:
        scale, bands = working_scale(grid, model.pixel_m), len(model.bands)
        per_pixel = bands * (np.dtype(dtype).itemsize + 1) + 3 + (bands + 7) / (scale.down * scale.across)
        halo = model.method.halo_px * max(scale.down, scale.across)
        # A small mosaic is cut further, so that two workers share it.
        wanted_px = min(
            max(math.ceil(max(grid.window.shape) / 2 / CHUNK_PX), 2) * CHUNK_PX,
            int(math.sqrt(_BUDGET_BYTES / per_pixel) - halo),
            _LARGEST_TILE_PX,
        )
    return max(round(wanted_px / CHUNK_PX), 1) * CHUNK_PX


def is_too_coarse(grid: Grid, model: Model) -> bool:
    return grid.pixel_size_m > _UNJUDGEABLE * model.pixel_m


def haloed(view: View, model: Model, core: Window) -> Window:
    """The working pixels that a tile depends on."""
    top, left, bottom, right = view.scale.working(core).grown(model.method.halo_px)
    return Window(top // ALIGN_PX * ALIGN_PX, left // ALIGN_PX * ALIGN_PX, bottom, right).overlap(view.grid.window)


def map_tile(view: View, model: Model, core: Window, picture_step: int = 0) -> tuple[Prediction, Array | None]:
    """A tile's result, and its image shrunk by `picture_step`. Neither depends on how the mosaic is tiled."""
    scale, working = view.scale, haloed(view, model, core)
    if not view.mosaic.may_cover(core):
        return Prediction.outside(core.shape), None
    held = view.needed(working)
    bands, valid = view.read_own(held)
    part = core.within(held).slices
    outside = ~valid[part]
    if outside.all():
        return Prediction.outside(core.shape), None
    picture = _shrunk(bands[(..., *part)], valid[part], picture_step) if picture_step else None
    planes = scale.smoothly(model.method.planes(bands, valid), held, working)
    del bands
    blur = max(view.mosaic.grid.pixel_size_m / model.pixel_m, 1)
    inner = scale.working(core).within(working)
    found = model.method.predict(planes, scale.to_working(valid, held, working), inner, model.classes, blur)
    del planes, valid
    out = Prediction(*(scale.to_image(plane, working, core) for plane in found.planes))
    if is_too_coarse(view.mosaic.grid, model):
        out.doubtful[:] = 1
    if outside.any():
        for plane, nothing in zip(out.planes, (0, NO_PROBABILITY, 0, 0), strict=True):
            np.copyto(plane, nothing, where=outside)
    return out, picture


def _shrunk(bands: Array, valid: Array, step: int) -> Array:
    """(bands, y, x) uint8: the mean of four samples in each square. Squares off the imaged ground are black."""
    stride = max(step // 2, 1)
    seen = np.ascontiguousarray(valid[::stride, ::stride]).view(np.uint8)
    total = np.empty((len(bands) + 1, *valid[::step, ::step].shape), np.int32)
    for plane, sums in zip([*bands[:, ::stride, ::stride], seen], total, strict=True):
        block_sums(np.ascontiguousarray(plane), seen, step // stride, sums)
    return (total[:-1] // total[-1].clip(1)).astype(np.uint8)
