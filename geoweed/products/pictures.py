"""Pictures for people: the preview, the overview behind the report's map, and thumbnails of single plants."""

import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from geoweed.classes import ClassInfo, with_role
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.view import View
from geoweed.jit import Array

_OVERVIEW_PX, _PREVIEW_PX = 2560, 1400
THUMBNAIL_PX = 96


def overview_step(grid: Grid) -> int:
    """A power of two, so that it divides every tile."""
    return int(2 ** max(math.ceil(math.log2(max(grid.height, grid.width) / _OVERVIEW_PX)), 0))


def natural(bands: Array, names: Sequence[str]) -> Array:
    """(y, x, 3) uint8 in true colour where the bands allow it, and else in false colour with green plants."""
    choices = (
        ("red", "green", "blue"),
        ("red", "nir", "green"),
        ("red", "nir", "red"),
        (names[0], names[-1], names[0]),
    )
    chosen = next(choice for choice in choices if set(choice) <= set(names))
    return np.dstack([bands[names.index(name)] for name in chosen])


def weed_overlay(counts: Array, classes: Sequence[ClassInfo]) -> Array:
    """(y, x, 4) uint8 from class counts: the main species' colour, already strong at a low cover."""
    weeds = with_role(classes, "weed")
    weed_counts = counts[[entry.code for entry in weeds]]
    out = np.zeros((*counts.shape[1:], 4), np.uint8)
    weedy = weed_counts.any(axis=0)
    amounts = weed_counts[:, weedy]
    cover = amounts.sum(axis=0) / counts[1:, weedy].sum(axis=0)
    out[weedy] = np.column_stack([np.array([entry.rgb for entry in weeds])[amounts.argmax(axis=0)], 255 * cover**0.25])
    return out


def encoded(image: Image.Image | Array, kind: str) -> bytes:
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(buffer := io.BytesIO(), kind, **({"quality": 85} if kind == "jpeg" else {"compress_level": 1}))
    return buffer.getvalue()


def on_white(picture: Array) -> Image.Image:
    """Ground that was not imaged is black in a picture, and white on the page."""
    image = Image.fromarray(picture)
    image.paste("white", mask=Image.fromarray((picture[..., 0] | picture[..., 1] | picture[..., 2]) == 0))
    return image


def preview(picture: Array, overlay: Array, grid: Grid, legend: Sequence[tuple[str, str]]) -> Image.Image:
    """The field with its weeds, over a legend of (text, colour) and a scale bar."""
    field = on_white(picture)
    weeds = Image.fromarray(overlay)
    field.paste(weeds, mask=weeds)
    height_m, width_m = grid.height * grid.pixel_m[0], grid.width * grid.pixel_m[1]
    px_per_m = _PREVIEW_PX / max(height_m, width_m)
    field = field.resize(
        (max(round(width_m * px_per_m), 1), max(round(height_m * px_per_m), 1)),
        Image.Resampling.BILINEAR,
        reducing_gap=1,
    )
    if grid.transform.e > 0 and not grid.is_rotated:
        field = field.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    line = 26
    page = Image.new("RGB", (max(field.width, 560), field.height + line * (len(legend) + 2)), "white")
    page.paste(field, ((page.width - field.width) // 2, 0))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(16)
    for row, (text, colour) in enumerate(legend):
        top = field.height + line * row + 14
        draw.rectangle((14, top, 32, top + 16), colour)
        draw.text((40, top), text, "black", font)
    bar_m = round_length(200 / px_per_m)
    top = page.height - line
    draw.rectangle((14, top + 4, 14 + bar_m * px_per_m, top + 10), "black")
    draw.text((22 + bar_m * px_per_m, top), f"{bar_m:g} m", "black", font)
    return page


def round_length(most: float) -> float:
    """The largest 1, 2 or 5 times a power of ten that fits."""
    power = 10.0 ** math.floor(math.log10(most))
    return max(factor * power for factor in (1, 2, 5) if factor * power <= most)


def surroundings(box: Window, grid: Grid, least_px: int = 48) -> Window:
    """A square round a plant's box, with some ground on each side."""
    half = max(round(0.75 * max(box.shape)), least_px // 2)
    row, column = (box.top + box.bottom) // 2, (box.left + box.right) // 2
    return Window(row, column, row, column).grown(half).overlap(grid.window)


def thumbnail(view: View, box: Window) -> Array:
    """(THUMBNAIL_PX, THUMBNAIL_PX, 3) uint8, with the plant's box drawn in."""
    window = surroundings(box, view.mosaic.grid)
    bands, valid = view.read_own(window)
    image = Image.fromarray(natural(bands * valid, view.bands)).resize((THUMBNAIL_PX,) * 2, Image.Resampling.BICUBIC)
    top, left, bottom, right = np.array(box.within(window)) * THUMBNAIL_PX / np.tile(window.shape, 2)
    ImageDraw.Draw(image).rectangle((left - 3, top - 3, right + 3, bottom + 3), outline="white")
    return np.asarray(image)
