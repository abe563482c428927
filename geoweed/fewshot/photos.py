"""Folders of photographs, as cameras and people leave them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from geoweed import storage
from geoweed.classes import tidy
from geoweed.errors import GeoweedError, warn
from geoweed.features.photo import check_picture
from geoweed.features.texture import quantised
from geoweed.jit import Array

_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".avif", ".png", ".tif", ".tiff", ".webp", ".bmp")
_LONGEST_PX = 512
_BACKDROP = (110, 95, 75)
"""Soil, behind a picture that has been cut out."""

type Photo = storage.Location | Array | Image.Image
"""A file, a Pillow image, or a (y, x) or (y, x, 3 or 4) uint8 array."""


def is_photo(given: object) -> bool:
    """As opposed to several."""
    return isinstance(given, str | os.PathLike | Image.Image) or (isinstance(given, np.ndarray) and given.ndim < 4)


def read_photo(photo: Photo) -> Array:
    """Upright RGB, no larger than features can use."""
    if isinstance(photo, np.ndarray):
        check_picture(photo, (), (3,), (4,))
        photo = Image.fromarray(photo)
    try:
        with nullcontext(photo) if isinstance(photo, Image.Image) else Image.open(photo) as opened:
            opened.draft("RGB", (_LONGEST_PX, _LONGEST_PX))
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith(("I", "F")):
                values = np.nan_to_num(np.asarray(image))
                image = Image.fromarray(quantised(values, 256, 0, max(float(values.max()), 1e-9)))
            image = image.convert("RGBA")
    except UnidentifiedImageError:
        raise GeoweedError(f"cannot read the picture {photo}: save it as a JPEG or PNG of 8 bits") from None
    except (OSError, Image.DecompressionBombError) as error:
        raise GeoweedError(f"cannot read the picture {photo}: {getattr(error, 'strerror', None) or error}") from None
    image.thumbnail((_LONGEST_PX, _LONGEST_PX))
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, _BACKDROP), image).convert("RGB"))


def find_photos(locations: Sequence[storage.Location]) -> list[Path]:
    """Files, and the pictures at any depth in folders. Stray and hidden files are passed over."""
    found = [
        path
        for location in map(Path, locations)
        for path in (_photos_in(location) if location.is_dir() else [location])
    ]
    if not found:
        raise GeoweedError(f"there are no pictures in {', '.join(map(str, locations))}")
    return found


def _photos_in(folder: Path) -> Iterator[Path]:
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if not any(_is_hidden(part) for part in path.relative_to(folder).parts)
    ]
    if unread := [path for path in files if path.suffix.lower() in (".heic", ".heif", ".dng")]:
        warn(f"left out {len(unread)} pictures such as {unread[0]}: save them as JPEG")
    return (path for path in files if path.suffix.lower() in _SUFFIXES and path.is_file())


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "@eaDir"))


def labelled_photos(folder: storage.Location) -> tuple[list[Path], Array, tuple[str, ...]]:
    """From a folder with a subfolder for each class: the pictures, their classes from 0, and the classes' names."""
    if not Path(folder).is_dir():
        raise GeoweedError(f"{folder} is not a folder")
    classes = [path for path in sorted(Path(folder).iterdir()) if path.is_dir() and not _is_hidden(path.name)]
    found = [(path, tidy(own.name)) for own in classes for path in _photos_in(own)]
    names, labels = np.unique([name for _, name in found], return_inverse=True)
    if len(names) < 2:
        raise GeoweedError(
            f"{folder} needs a subfolder of pictures for each of two or more classes, and has {len(names)}"
        )
    return [path for path, _ in found], labels, tuple(names.tolist())
