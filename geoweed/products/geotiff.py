"""Cloud-optimised GeoTIFFs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from geoweed.classes import ClassInfo
from geoweed.errors import GeoweedError
from geoweed.imagery.grid import Grid
from geoweed.imagery.rasters import CLASS_NAMES_TAG, GDAL_SETTINGS, open_raster


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        with rasterio.Env(**GDAL_SETTINGS):
            yield
    except (RasterioError, CPLE_BaseError) as error:
        raise GeoweedError(f"cannot write {path}; is its disk full? ({error.__cause__ or error})") from None


@contextmanager
def draft(path: Path, grid: Grid, names: Sequence[str], dtype: str, nodata: float, **coding: Any) -> Iterator[Any]:
    """A tiled GeoTIFF to write by windows."""
    options = {"tiled": True, "blockxsize": 512, "blockysize": 512, "bigtiff": "if_safer"} | (
        coding or {"compress": "zstd", "zstd_level": 1}
    )
    with (
        _writing(path),
        rasterio.open(
            path,
            "w",
            driver="GTiff",
            count=len(names),
            dtype=dtype,
            nodata=nodata,
            interleave="band",
            **grid.profile(),
            **options,
        ) as dataset,
    ):
        dataset.descriptions = tuple(names)
        yield dataset


def copy_as_cog(source: Path | str, target: Path, resampling: str, **options: Any) -> None:
    with _writing(target):
        rasterio.shutil.copy(
            source, target, driver="COG", compress="deflate", resampling=resampling, bigtiff="if_safer",
            num_threads="all_cpus", **options,
        )  # fmt: skip
    # GDAL's threads can swallow a failed write. The full-size image's last block is the last thing in the file.
    with open_raster(target) as written:
        written.read(window=((written.height - 1, written.height), (written.width - 1, written.width)))


def _halvings(path: Path) -> Iterator[str]:
    """A raster, then ever smaller copies down to one block."""
    yield str(path)
    with open_raster(path) as dataset:
        height, width = dataset.shape
    while max(height, width) > 512:
        height, width = -(-height // 2), -(-width // 2)
        yield f"vrt://{path}?outsize={width},{height}"


def write_classes(
    source: str, target: Path, grid: Grid, title: str, legend: Sequence[ClassInfo], overview: Path | None = None
) -> None:
    """Copy a raster of codes, with colours and names. GDAL keeps the names in a sidecar, so a tag repeats them."""
    by_code = {entry.code: entry for entry in legend}
    entries = [by_code.get(code) for code in range(max(by_code) + 1)]
    root = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    SubElement(root, "SRS").text = grid.crs
    SubElement(root, "GeoTransform").text = ",".join(map(repr, grid.transform.to_gdal()))
    names = [entry.name if entry else "" for entry in entries]
    SubElement(SubElement(root, "Metadata"), "MDI", key=CLASS_NAMES_TAG).text = json.dumps(names[1:])
    band = SubElement(root, "VRTRasterBand", dataType="Byte", band="1", blockXSize="512", blockYSize="512")
    for tag, text in (("Description", title), ("NoDataValue", "0"), ("ColorInterp", "Palette")):
        SubElement(band, tag).text = text
    colours, categories = SubElement(band, "ColorTable"), SubElement(band, "CategoryNames")
    for entry, name in zip(entries, names, strict=True):
        channels = (*entry.rgb, 255) if entry else (0, 0, 0, 0)
        SubElement(colours, "Entry", {f"c{number}": str(level) for number, level in enumerate(channels, 1)})
        SubElement(categories, "Category").text = name
    SubElement(SubElement(band, "SimpleSource"), "SourceFilename").text = source
    for name in _halvings(overview) if overview else ():
        SubElement(SubElement(band, "Overview"), "SourceFilename").text = name
    copy_as_cog(tostring(root, "unicode"), target, "nearest")
    sidecar = Element("PAMDataset")
    SubElement(sidecar, "PAMRasterBand", band="1").append(categories)
    target.with_name(f"{target.name}.aux.xml").write_bytes(tostring(sidecar, "utf-8"))
