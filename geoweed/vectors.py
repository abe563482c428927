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
lazy import geopandas
lazy import pyogrio.raw

from geoweed import storage
from geoweed.errors import GeoweedError
from geoweed.jit import Array

WGS84 = "EPSG:4326"

type Shapes = storage.Location | geopandas.GeoDataFrame | geopandas.GeoSeries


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


def is_frame(source: Shapes) -> bool:
    if isinstance(source, shapely.Geometry):
        raise GeoweedError("a bare shape has no coordinate system: give it as geopandas.GeoSeries([shape], crs=...)")
    return hasattr(source, "to_crs")


def called(source: Shapes) -> str:
    """In a message."""
    return f"the {type(source).__name__}" if is_frame(source) else storage.redact(source)


def read_layers(source: Shapes) -> list[Layer]:
    if is_frame(source):
        return [_frame_layer(source)]
    with storage.local_copy(source) as path, _explained("read", source), warnings.catch_warnings():
        # GDAL's remarks on open rings and M values concern what is repaired here.
        warnings.simplefilter("ignore")
        layers = []
        for name, _ in pyogrio.list_layers(path):
            meta, ids, wkb, values = pyogrio.raw.read(path, layer=name, force_2d=True, return_fids=True)
            shapes = np.full(len(ids), None) if wkb is None else shapely.from_wkb(wkb, on_invalid="fix")
            layers.append(_layer(name, ids, shapes, dict(zip(meta["fields"], values, strict=True)), meta["crs"]))
    return layers


def _frame_layer(frame: Any) -> Layer:
    table = frame.drop(columns=frame.geometry.name) if frame.ndim == 2 else {}
    columns = {
        key: own.to_numpy(object, na_value=None) if own.hasnans else own.to_numpy() for key, own in table.items()
    }
    shapes = shapely.force_2d(frame.geometry.to_numpy())
    return _layer(called(frame), frame.index.to_numpy(), shapes, columns, frame.crs and frame.crs.to_wkt())


def _layer(name: str, ids: Array, shapes: Array, columns: Mapping[Any, Array], crs: str | None) -> Layer:
    own = pyproj.CRS(crs) if crs else None
    # GeoJSON with no CRS is read as degrees, even where its numbers are plainly metres.
    is_wrong = own and own.is_geographic and np.abs(shapely.get_coordinates(shapes)).max(initial=0) > 360
    columns = {str(key).strip().lower(): column for key, column in columns.items()}
    return Layer(name, ids, shapes, columns, crs if own and own.geodetic_crs and not is_wrong else None)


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
