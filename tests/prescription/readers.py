"""Every format read back by a reader that is not geoweed's, as polygons in degrees with rates in L/ha or kg/ha."""

import geopandas
import numpy as np
import pyproj
import rasterio
import rasterio.features
import shapely
from affine import Affine
from isoxml.converter.np_grid import to_numpy_array
from isoxml.util.isoxml_io import isoxml_from_path


def from_grid(rates, transform, crs):
    shapes = [
        (shapely.geometry.shape(shape), rate)
        for shape, rate in rasterio.features.shapes(rates.astype("f4"), transform=transform)
    ]
    return geopandas.GeoDataFrame(shapes, columns=["geometry", "rate"], crs=crs).to_crs(4326)


def from_isoxml(folder, product=0):
    data, binaries = isoxml_from_path(folder / "TASKDATA")
    task = data.tasks[0]
    rate_of = {
        zone.code: zone.process_data_variables[product].process_data_value / 1e4 for zone in task.treatment_zones
    }
    if not task.grids:
        rows = [
            (shapely.Polygon(rings[0], rings[1:]), rate_of[zone.code])
            for zone in task.treatment_zones
            for polygon in zone.polygons
            for rings in [
                [[(float(point.east), float(point.north)) for point in line.points] for line in polygon.line_strings]
            ]
        ]
        return geopandas.GeoDataFrame(rows, columns=["geometry", "rate"], crs=4326)
    grid = task.grids[0]
    content, shape = binaries[grid.filename], (grid.maximum_row, grid.maximum_column)
    assert len(content) == grid.filelength
    if grid.type.value == "1":
        rates = np.vectorize(rate_of.get)(to_numpy_array(content, grid))
    else:
        rates = np.frombuffer(content, "<i4").reshape(*shape, -1)[..., product] / 1e4
    northwards = Affine(
        grid.cell_east_size,
        0,
        float(grid.minimum_east_position),
        0,
        grid.cell_north_size,
        float(grid.minimum_north_position),
    )
    return from_grid(rates, northwards, 4326)


def read_export(folder):
    if (folder / "TASKDATA").exists():
        return from_isoxml(folder)
    for path in folder.rglob("*.tif"):
        with rasterio.open(path) as dataset:
            return from_grid(dataset.read(1), dataset.transform, dataset.crs)
    path = next(path for path in folder.rglob("*") if path.suffix in (".shp", ".geojson", ".kml"))
    zones = geopandas.read_file(path)
    assert zones.is_valid.all() and zones.crs == 4326
    return zones


def litres(zones):
    geod = pyproj.Geod(ellps="WGS84")
    return (
        sum(
            abs(geod.geometry_area_perimeter(shapely.orient_polygons(shape))[0]) * rate
            for shape, rate in zip(zones.geometry, zones.rate, strict=True)
        )
        / 1e4
    )


def sprayed(zones, crs):
    return zones[zones.rate > 0].to_crs(crs).make_valid().union_all()
