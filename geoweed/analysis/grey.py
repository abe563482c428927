"""One plane of any raster as grey levels: a band, or H, S, V, brightness or excess green."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geoweed import storage, vectors
from geoweed.errors import GeoweedError, StorageError
from geoweed.features import photo
from geoweed.features.cooccurrence import FEATURES
from geoweed.features.texture import quantised
from geoweed.imagery.bands import ALPHA, SKIP, choose_names, known_name, parse_names
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.mosaic import Image, Mosaic, open_source
from geoweed.imagery.rasters import open_raster
from geoweed.jit import Array
from geoweed.scheduling import available_cores

DERIVED = ("h", "s", "v", "grey", "exg")
TIFF = (".tif", ".tiff")
_RGB = ("red", "green", "blue")


@dataclass(frozen=True)
class Grey:
    mosaic: Mosaic
    bands: tuple[str, ...]
    """Those that are read. All of a colour image's are, to tell its border."""
    plane: str
    span: tuple[float, float]
    """The values that the grey levels divide."""

    @classmethod
    def open(
        cls, image: Image, band: int | str | None, bands: Any = None, span: tuple[float, float] | None = None
    ) -> Grey:
        """No georeference is needed. `band` is a number from 1, a band's name, or one of `DERIVED`."""
        source = open_source(image)
        header = source.header
        plane = str(band or "grey").strip().lower()
        if plane == "grey" and len(header.tags) <= 2:
            plane = "1"
        names = [
            ALPHA if tag == ALPHA and str(number) != plane else str(number) for number, tag in enumerate(header.tags, 1)
        ]
        described = [str(text).lower() for text in header.descriptions]
        if plane in described and not (plane.isdigit() or plane in DERIVED or known_name(plane)):
            plane = str(described.index(plane) + 1)
        elif not plane.isdigit() or (len(names) in (3, 4) and int(plane) <= 3):
            known = choose_names(header.descriptions, header.tags, parse_names(bands) if bands else None, header.name)
            plane = (
                known[int(plane) - 1]
                if plane.isdigit() and int(plane)
                else plane
                if plane in DERIVED
                else known_name(plane) or plane
            )
            names = list(known)
        read = tuple(name for name in dict.fromkeys(names) if name != ALPHA and (name != SKIP or name == plane))
        if plane in DERIVED and plane != "grey" and not set(_RGB) <= set(read):
            raise GeoweedError(f"{plane} needs red, green and blue, but {header.name} has {', '.join(read)}")
        if plane not in (*DERIVED, *read):
            raise GeoweedError(
                f"{header.name} has no band {band}: use 1 to {len(names)}, a band's name, or {', '.join(DERIVED)}"
            )
        grey = cls(Mosaic(source, header.grid, tuple(names), False), read, plane, span or (0, 256))
        if span is None and header.dtype != "uint8":
            chosen = [read.index(plane)] if plane in read else slice(None)
            values = np.concatenate(
                [[], *(values[chosen][:, valid].ravel() for values, valid in grey.mosaic.samples(read))]
            )
            low, high = np.percentile(values, (0.05, 99.95)) if len(values) else (0, 1)
            grey = replace(grey, span=(float(low) if plane in read else 0, max(float(high), float(low) + 1e-6)))
        if not grey.span[0] < grey.span[1]:
            raise GeoweedError("the range of values must go from low to high")
        return grey

    @property
    def grid(self) -> Grid:
        return self.mosaic.grid

    def check_output(self, location: storage.Location, overwrite: bool, suffixes: tuple[str, ...]) -> None:
        name = storage.redact(location)
        if storage.resolved(location) in map(storage.resolved, self.mosaic.source.files):
            raise GeoweedError(f"{name} is the image itself: name another file to write")
        if not storage.name_of(location).lower().endswith(suffixes):
            raise GeoweedError(f"{name} must end in {' or '.join(suffixes)}")
        if storage.exists(location) and not _is_ours(location):
            raise GeoweedError(f"{name} is not from `texture` or `segment`, so it is never replaced: name another file")
        storage.refuse_existing(location, overwrite)

    def read(self, window: Window, levels: int = 256) -> tuple[Array, Array]:
        values, valid = self.mosaic.read(window, self.bands)
        if self.plane in self.bands or self.plane == "grey":
            plane = (
                values.mean(axis=0, dtype=np.float32) if self.plane == "grey" else values[self.bands.index(self.plane)]
            )
            return quantised(plane, levels, *self.span), np.ascontiguousarray(valid)
        rgb = np.dstack([quantised(values[self.bands.index(name)], 256, *self.span) for name in _RGB])
        plane = photo.excess_green(rgb) + 64 if self.plane == "exg" else photo.hsv(rgb)["hsv".index(self.plane)]
        return quantised(plane, levels), np.ascontiguousarray(valid)


def _is_ours(location: storage.Location) -> bool:
    """Whether a file holds nothing but regions or their features."""
    suffix = storage.name_of(location).lower().rpartition(".")[2]
    try:
        if suffix == "gpkg":
            return vectors.layer_names(location) == ["regions"]
        if suffix == "csv":
            names = storage.read(location).partition(b"\n")[0].decode(errors="replace").split(",")
        else:
            with open_raster(location) as dataset:
                names = list(map(str, dataset.descriptions))
    except StorageError:
        raise
    except GeoweedError:
        return False
    return all(re.sub(r"_(spread|\d+)$", "", name) in ("region", *FEATURES) for name in names)


def in_parallel[T](
    task: Callable[[Window], T], windows: Iterable[Window], workers: int | None
) -> Iterator[tuple[Window, T]]:
    """Results in order, with only a few held at once."""
    count, waiting = workers or available_cores(), list[tuple[Window, Future[T]]]()
    with ThreadPoolExecutor(count) as pool:
        for window in windows:
            waiting.append((window, pool.submit(task, window)))
            if len(waiting) > count:
                done, future = waiting.pop(0)
                yield done, future.result()
        yield from ((window, future.result()) for window, future in waiting)
