"""Reading, reprojecting and writing vector files."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely
lazy import pyogrio.raw

from geoweed import storage
from geoweed.errors import GeoweedError
from geoweed.jit import Array

WGS84 = "EPSG:4326"


@dataclass(frozen=True)
class Layer:
    name: str
    ids: Array
    shapes: Array
    """Shapely geometries in two dimensions, or None."""
    columns: dict[str, Array]
    """By lower-case name."""
    crs: str | None


@contextmanager
def _explained(action: str, location: storage.Location) -> Iterator[None]:
    try:
        yield
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeDecodeError) as error:
        reason = str(error).split("; It might help")[0]
        raise GeoweedError(storage.redact(f"cannot {action} {location}: {reason}")) from None


def read_layers(location: storage.Location) -> list[Layer]:
    with storage.local_copy(location) as path, _explained("read", location), warnings.catch_warnings():
        # GDAL's remarks on open rings and M values concern what is repaired here.
        warnings.simplefilter("ignore")
        layers = []
        for name, _ in pyogrio.list_layers(path):
            meta, ids, wkb, values = pyogrio.raw.read(path, layer=name, force_2d=True, return_fids=True)
            shapes = np.full(len(ids), None) if wkb is None else shapely.from_wkb(wkb, on_invalid="fix")
            columns = {str(key).strip().lower(): column for key, column in zip(meta["fields"], values, strict=True)}
            crs = meta["crs"] and (pyproj.CRS(meta["crs"]).geodetic_crs or None) and meta["crs"]
            # GeoJSON with no CRS is read as degrees, even where its numbers are plainly metres.
            if crs and pyproj.CRS(crs).is_geographic and np.abs(shapely.get_coordinates(shapes)).max(initial=0) > 360:
                crs = None
            layers.append(Layer(name, ids, shapes, columns, crs))
    return layers


def layer_names(location: storage.Location) -> list[str]:
    with storage.local_copy(location) as path, _explained("read", location):
        return [name for name, _ in pyogrio.list_layers(path)]


def read_columns(path: Path, columns: list[str], **selection: Any) -> dict[str, Array]:
    """Attributes of a local file's first layer, without its shapes."""
    with _explained("read", path):
        meta, _, _, values = pyogrio.raw.read(path, layer=0, columns=columns, read_geometry=False, **selection)
    return dict(zip(meta["fields"], values, strict=True))


def check_geopackage(location: storage.Location) -> None:
    if not storage.name_of(location).lower().endswith(".gpkg"):
        raise GeoweedError(f"{storage.redact(location)} must end in .gpkg")


def write_layer(
    path: Path,
    name: str,
    shapes: Array | None,
    columns: Mapping[str, Any],
    crs: str | None,
    geometry_type: str | None,
    append: bool = False,
    **options: Any,
) -> None:
    """Add a layer to a local file, or rows to one of its layers. Without shapes it is a plain table."""
    values = [np.asarray(column) for column in columns.values()]
    values = [column.astype(object) if column.dtype.kind == "U" else column for column in values]
    if path.suffix == ".gpkg":
        # Older QGIS warns about GeoPackage 1.4.
        options["dataset_options"] = {"VERSION": "1.2"}
    with _explained("write", path.name):
        pyogrio.raw.write(
            path, None if shapes is None else shapely.to_wkb(shapes), values, list(columns), layer=name, crs=crs,
            geometry_type=geometry_type, append=append, **options,
        )  # fmt: skip


# A result with no georeference is written without one on purpose.
warnings.filterwarnings("ignore", "'crs' was not provided")


@lru_cache(maxsize=32)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def reproject_xy(xy: Any, source: str | None, target: str | None) -> tuple[Array, Array]:
    """Coordinates with no CRS are taken to be in the other's."""
    x, y = xy
    if source and target and source != target:
        try:
            x, y = _transformer(source, target).transform(x, y)
        except pyproj.exceptions.ProjError:
            names = (pyproj.CRS(crs).name for crs in (source, target))
            raise GeoweedError("there is no way to convert coordinates from {} to {}".format(*names)) from None
    return np.asarray(x), np.asarray(y)


def reproject(shapes: Any, source: str | None, target: str | None) -> Any:
    return shapely.transform(shapes, lambda x, y: reproject_xy((x, y), source, target), interleaved=False)


def polygons_of(shapes: Any) -> Array:
    """The single polygons in any shapes, however they are nested."""
    parts = shapely.get_parts(shapely.get_parts(shapes))
    return np.asarray(parts[(shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)])


def repaired(shapes: Any) -> Any:
    """Valid shapes. A ring that crosses itself keeps all the ground that it goes round."""
    return shapely.make_valid(shapes, method="structure")
