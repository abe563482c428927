"""Wang & Lü's (2014) preparation of a photograph, and its texture on hue, saturation and value."""

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from geoweed.errors import GeoweedError
from geoweed.features.texture import cooccurrence_features, quantised
from geoweed.jit import Array

_LEAF = 0.08
"""The excess green of a leaf, as a share of the pixel's three values, is at least this."""


def check_picture(picture: object, *channels: tuple[int, ...]) -> None:
    """`channels` lists what may follow (y, x) in its shape. Kernels trust the type."""
    if not isinstance(picture, np.ndarray):
        raise GeoweedError(f"the picture must be a NumPy array, not a {type(picture).__name__}")
    if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in channels or not picture.size:
        wanted = " or ".join(f"({', '.join(map(str, ('y', 'x', *own)))})" for own in channels)
        raise GeoweedError(f"the picture must be uint8 of shape {wanted}, not {picture.dtype} of {picture.shape}")


def hsv(rgb: Array) -> Array:
    """(3, y, x) uint8 from (y, x, 3) uint8."""
    return np.asarray(Image.fromarray(rgb).convert("HSV")).transpose(2, 0, 1)


def excess_green(rgb: Array) -> Array:
    """2G - R - B, the paper's grey."""
    return np.asarray(rgb.astype(np.int16) @ np.array([-1, 2, -1], np.int16))


def _is_leaf(rgb: Array) -> Array:
    return np.asarray((rgb[..., 1] > 0.92 * rgb[..., 0]) & (excess_green(rgb) > _LEAF * (rgb.sum(axis=2) + 40)))


def preprocess(rgb: Array) -> tuple[Array, Array]:
    """Stretch the contrast and take a 3 x 3 median. Returns that picture, and the mask of its leaves."""
    low, high = float(rgb.min()), float(rgb.max())
    stretched = ((rgb - low) * (255 / max(high - low, 1))).astype(np.uint8)
    filtered = np.asarray(Image.fromarray(stretched).filter(ImageFilter.MedianFilter(3)))
    leaves = ndimage.binary_opening(_is_leaf(filtered))
    return filtered, leaves if leaves.sum() >= 50 else np.ones_like(leaves)


def photo_features(
    rgb: Array,
    levels: int = 64,
    distances: tuple[int, ...] = (1,),
    shape_distances: tuple[int, ...] = (),
    depth_distances: tuple[int, ...] = (),
) -> Array:
    """96 values for each distance: the mean and spread over directions of 16 features, on H, S and V of the leaves.

    Each of `shape_distances` adds 32 on the excess green, background included, which tell the leaves' width.
    Each of `depth_distances` adds 32 on the distance from a leaf's edge, before the median wipes out thin blades.
    """
    check_picture(rgb, (3,))
    picture, leaves = preprocess(rgb)
    planes = [quantised(plane, levels) for plane in hsv(picture)]
    tables = [cooccurrence_features(plane, levels, leaves, distance) for distance in distances for plane in planes]
    green = (quantised(excess_green(picture), 7, 0, 140) + 1) * leaves
    tables += [cooccurrence_features(green, 8, None, distance) for distance in shape_distances]
    blades = _is_leaf(rgb)
    depth = quantised(ndimage.distance_transform_edt(blades), 16, 0, 8)
    tables += [cooccurrence_features(depth, 16, blades, distance) for distance in depth_distances]
    return np.nan_to_num(np.array([[table.mean(axis=0), table.std(axis=0)] for table in tables]).ravel())
