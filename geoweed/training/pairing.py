"""Which label files are for which image."""

from collections.abc import Sequence
from itertools import combinations

from geoweed.errors import GeoweedError, warn
from geoweed.fields import Outline
from geoweed.imagery.mosaic import Mosaic
from geoweed.training.labels import DrawnLabels, Labels, RasterLabels
from geoweed.vectors import WGS84

_SEAM = 0.001
"""Images that share less of their ground than this only touch."""
_REPEATED = 0.5
"""Those that share this much are two flights of one field, not two parts of one flight."""
_IN_ORDER = "each image needs one label file, in order. Name an image twice to give it two"


def files_by_image(files: Sequence[Labels], mosaics: Sequence[Mosaic]) -> list[Sequence[Labels]]:
    if len(mosaics) == 1:
        return [files]
    shared = _most_shared(mosaics)
    own_places_tell = shared < _SEAM and all(isinstance(file, DrawnLabels) and file.crs for file in files)
    if len(files) == len(mosaics) and not own_places_tell:
        return [[file] for file in files]
    if not _are_placed(files, mosaics):
        raise GeoweedError(f"with no georeference, {_IN_ORDER}")
    if shared >= _REPEATED:
        # One date's labels lie on other plants, or on soil, at the next.
        if len(files) > 1:
            raise GeoweedError(f"the images show the same ground, so {_IN_ORDER}")
        warn(f"the images show the same ground, and {files[0].name} was used on each: they must be of one date")
    return [files] * len(mosaics)


def _are_placed(files: Sequence[Labels], mosaics: Sequence[Mosaic]) -> bool:
    return not any(mosaic.source.header.grid.transform.is_identity for mosaic in mosaics) and all(
        file.is_placed for file in files if isinstance(file, RasterLabels)
    )


def _most_shared(mosaics: Sequence[Mosaic]) -> float:
    """The largest share of an image that lies on another. All of it, where one has no place."""
    grids = [mosaic.grid for mosaic in mosaics]
    if not all(grid.crs for grid in grids):
        return 1
    grounds = [Outline(grid.on_ground(grid.window.box), grid.crs).to(WGS84) for grid in grids]
    return float(max((one & other).area / min(one.area, other.area) for one, other in combinations(grounds, 2)))
