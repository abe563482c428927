"""One tile: read it with its halo, run the method, and give the result back on the mosaic's own pixels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from geoweed.features.colour import block_sums
from geoweed.imagery import border
from geoweed.imagery.descent import Descent
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.view import MOST_ENLARGEMENT, View, working_scale
from geoweed.jit import Array
from geoweed.method.prediction import ALIGN_PX, NO_PROBABILITY, Prediction
from geoweed.model import Model

CHUNK_PX = 1024
"""The side of a storage chunk. Tiles are whole chunks, as two tasks that write into one would lose pixels."""
_BUDGET_BYTES = 560e6
_LARGEST_TILE_PX, _STRIP_PX = 5120, 128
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


def descending(view: View, model: Model, cores: Sequence[Window]) -> View:
    """A view for mapping tiles that lie one below the other, in that order."""
    first, last = (view.needed(haloed(view, model, core)).grown(border.REACH_PX) for core in (cores[0], cores[-1]))
    column, source = Window(*first[:2], *last[2:]).overlap(view.mosaic.grid.window), view.mosaic.source
    overlap = math.ceil(2 * (model.method.halo_px + ALIGN_PX) * view.scale.down) if len(cores) > 1 else 0
    return replace(view, mosaic=replace(view.mosaic, source=Descent(source.header, source, column, overlap)))


def map_tile(view: View, model: Model, core: Window, picture_step: int = 0) -> tuple[Prediction, Array | None]:
    """A tile's result, and its image shrunk by `picture_step`. Neither depends on how the mosaic is tiled."""
    if not view.mosaic.may_cover(core):
        return Prediction.outside(core.shape), None
    if not isinstance(view.mosaic.source, Descent):
        view = descending(view, model, [core])
    scale, working = view.scale, haloed(view, model, core)
    held = view.needed(working)
    planes, valid, picture = _read(view, model, held, core, picture_step)
    imaged = valid[core.within(held).slices]
    if not imaged.any():
        return Prediction.outside(core.shape), None
    planes = scale.smoothly(planes, held, working)
    blur, inner = max(view.mosaic.grid.pixel_size_m / model.pixel_m, 1), scale.working(core).overlap(working)
    found = model.method.predict(
        planes, scale.to_working(valid, held, working), inner.within(working), model.classes, blur
    )
    del planes
    out = Prediction(*(scale.to_image(plane, inner, core) for plane in found.planes))
    if is_too_coarse(view.mosaic.grid, model) or view.doubt:
        out.doubtful[:] = 1
    if not imaged.all():
        outside = ~imaged
        for plane, nothing in zip(out.planes, (0, NO_PROBABILITY, 0, 0), strict=True):
            np.copyto(plane, nothing, where=outside)
    return out, picture


def _read(view: View, model: Model, held: Window, core: Window, picture_step: int) -> tuple[Array, Array, Array | None]:
    """The method's planes, the mask and the core's picture. A strip's bands are used while they are in the cache."""
    planes, valid, pictures = np.empty(0), np.empty(held.shape, bool), []
    for strip in held.strips(max(_STRIP_PX, picture_step)):
        bands, imaged = view.read_own(strip)
        own, rows = model.method.planes(bands, imaged), strip.within(held).slices[0]
        planes = planes if planes.size else np.empty((len(own), *held.shape), np.uint8)
        planes[:, rows], valid[rows] = own, imaged
        if picture_step and not (shown := core.overlap(strip)).empty:
            part = shown.within(strip).slices
            pictures.append(_shrunk(bands[(..., *part)], imaged[part], picture_step))
    return planes, valid, np.concatenate(pictures, axis=1) if pictures else None


def _shrunk(bands: Array, valid: Array, step: int) -> Array:
    """(bands, y, x) uint8: the mean of four samples in each square. Squares off the imaged ground are black."""
    stride = max(step // 2, 1)
    seen = np.ascontiguousarray(valid[::stride, ::stride]).view(np.uint8)
    total = np.empty((len(bands) + 1, *valid[::step, ::step].shape), np.int32)
    for plane, sums in zip([*bands[:, ::stride, ::stride], seen], total, strict=True):
        block_sums(np.ascontiguousarray(plane), seen, step // stride, sums)
    return (total[:-1] // total[-1].clip(1)).astype(np.uint8)
