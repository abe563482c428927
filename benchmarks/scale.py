"""A whole farm's prescription, and a season on a cluster. The inputs here are synthetic."""

import os
import time

import numpy as np
import shapely

import geoweed
from benchmarks.bench import command, megapixels
from geoweed.scheduling import Step, run_flow
from tests import helpers, servers


def farm_prescription(bench):
    yield "hectares", "weeds", "step", "seconds", "peak GiB", "report MB"
    for side_m, weeds in ((316, 100_000), (1000, 1_000_000)):
        codes = np.full((side_m * 10,) * 2, helpers.SOIL, np.uint8)
        codes[::2, ::2].flat[np.random.default_rng(0).choice(codes.size // 4, weeds, replace=False)] = helpers.DOCK
        result = helpers.painted_result(bench.fresh("farm"), codes, pixel_m=0.1)
        edge = helpers.write_shapes(bench.fresh("edge.gpkg"), [shapely.Polygon(result.grid.corners()).buffer(-2)])
        order = "--rate", 200, "--boundary", edge, "--position-error", "rtk", "--format", "isoxml"
        run = command("prescribe", result.location, *order, "-o", bench.fresh("rx"))
        size = round(side_m**2 / 1e4), f"{weeds:,}"
        yield (
            *size,
            "prescribe, with ISOXML and the report",
            run.wall_s,
            f"{run.peak_gib:.2f}",
            (bench.work / "rx/report.html").stat().st_size / 1e6,
        )
        run = command("export", bench.work / "rx", "--format", "shapefile", "-o", bench.fresh("stick"))
        yield *size, "export as a shapefile", run.wall_s, f"{run.peak_gib:.2f}", ""


def _task_rate(address, count=2000):
    def flow():
        yield Step("", [int] * count, count)

    start = time.perf_counter()
    run_flow(flow(), scheduler=address)
    return count / (time.perf_counter() - start)


def season(bench):
    image, model = bench.mosaic("tiled", 8192), bench.model(bench.fields[0])

    def workflow(flight, count):
        (flights := bench.fresh("flights")).mkdir()
        for number in range(count):
            os.link(flight, flights / f"{number}{flight.suffix}")
        (path := bench.work / "season.yaml").write_text(
            f"flights: flights\nmodel: {model}\nout: {bench.fresh('season')}\nprescription: {{rate: 200}}"
        )
        return path

    yield "measure", "value"
    (logs := bench.fresh("cluster")).mkdir()
    with servers.Cluster(logs) as cluster:
        command("run", workflow(bench.fields[0] / "test.tif", 4), "--scheduler", cluster.address)
        two = command("run", workflow(image, 16), "--scheduler", cluster.address).wall_s
        rate = _task_rate(cluster.address)
        cluster.kill("two")
        one = command("run", workflow(image, 16), "--scheduler", cluster.address).wall_s
    yield f"16 flights of {megapixels(image):.0f} Mpx with prescriptions: one worker process, seconds", one
    yield "two worker processes, seconds", two
    yield "empty tasks a second, through the scheduler", rate
    yield "ratio", f"{one / two:.2f}"

    # A VRT that enlarges a small source stands in for a 10 Gpx flight.
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><SimpleSource><SourceFilename>{image}</SourceFilename>'
        f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" xSize="8192" ySize="8192"/>'
        '<DstRect xOff="0" yOff="0" xSize="100000" ySize="100000"/></SimpleSource></VRTRasterBand>'
        for band in (1, 2, 3)
    )
    place = "<SRS>EPSG:32632</SRS><GeoTransform>500000,0.0027,0,5700000,0,-0.0027</GeoTransform>"
    (huge := bench.fresh("huge.vrt")).write_text(
        f'<VRTDataset rasterXSize="100000" rasterYSize="100000">{place}{bands}</VRTDataset>'
    )

    def stop_at_the_first_tile(key, step, done, count):
        if step == "mapping":
            raise KeyboardInterrupt(time.perf_counter() - start)

    path, start = workflow(huge, 200), time.perf_counter()
    try:
        geoweed.run_workflow(path, progress=stop_at_the_first_tile)
    except KeyboardInterrupt as stopped:
        yield "200 flights of 10 Gpx: seconds until the first tile starts", stopped.args[0]
