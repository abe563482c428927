"""A whole farm's prescription, and a season on a cluster. The inputs here are synthetic."""

import os
import time

import numpy as np
import rasterio
import shapely

import geoweed
from benchmarks.bench import class_names, command, megapixels
from geoweed.scheduling import Step, run_flow
from tests import helpers, servers

_FLIGHTS = 40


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


def growth(bench):
    """Plants are in `farm`, and flights in `season`."""
    field, side = bench.fields[0], bench.options.side

    def mapped(image):
        return command("map", image, "--model", bench.model(field), "-o", bench.fresh("result"))

    def trained(count):
        with rasterio.open(field / "train_labels.tif") as labels:
            truth, rng = labels.read(1), np.random.default_rng(0)
            at = np.concatenate(
                [rng.choice(np.flatnonzero(truth == code), count) for code in range(1, truth.max() + 1)]
            )
            points = shapely.points(*labels.xy(*np.unravel_index(at, truth.shape)))
        names = np.array(class_names(field).split(","))[truth.ravel()[at] - 1]
        path = helpers.write_shapes(bench.fresh("clicks.gpkg"), points, **{"class": names})
        return command("train", field / "train.tif", "--labels", path, "-o", bench.fresh("clicks.gwm"))

    def analysed(name, *options):
        return lambda px: command(name, bench.mosaic("tiled", px), *options, "-o", bench.fresh("layer.tif"))

    large = bench.mosaic("tiled", side)
    cases = {
        f"map, to {4 * side**2 / 1e9:.1f} Gpx through a VRT": (
            lambda px: mapped(_repeated(bench, large, px)),
            2 * side,
        ),
        "texture, to 17 Mpx": (analysed("texture", "--features", "asm,contrast,entropy"), 4096),
        "segment, to 17 Mpx": (analysed("segment"), 4096),
    }
    yield "ten times the pixels or labels", "seconds before", "after", "peak GiB before", "after"
    for name, (run, px) in cases.items():
        yield name, *_before_and_after(run(round(px / 10**0.5)), run(px))
    yield "train, to 500 clicks a class", *_before_and_after(trained(50), trained(500))


def _before_and_after(before, after):
    return before.wall_s, after.wall_s, f"{before.peak_gib:.2f}", f"{after.peak_gib:.2f}"


def _repeated(bench, image, side):
    """A VRT of a square mosaic beside and below itself."""
    with rasterio.open(image) as source:
        own, tags, transform, crs = source.width, source.colorinterp, source.transform, source.crs
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}" blockXSize="512" blockYSize="512">'
        f"<ColorInterp>{tag.name}</ColorInterp>"
        + "".join(
            f"<SimpleSource><SourceFilename>{image}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" xSize="{own}" ySize="{own}"/>'
            f'<DstRect xOff="{left}" yOff="{top}" xSize="{own}" ySize="{own}"/></SimpleSource>'
            for top in range(0, side, own)
            for left in range(0, side, own)
        )
        + "</VRTRasterBand>"
        for band, tag in enumerate(tags, 1)
    )
    place = f"<SRS>{crs.to_string()}</SRS><GeoTransform>{','.join(map(str, transform.to_gdal()))}</GeoTransform>"
    (path := bench.fresh("repeated.vrt")).write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{place}{bands}</VRTDataset>'
    )
    return path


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
        few = command("run", workflow(image, _FLIGHTS // 10), "--scheduler", cluster.address).wall_s
        two = command("run", workflow(image, _FLIGHTS), "--scheduler", cluster.address).wall_s
        rate = _task_rate(cluster.address)
        cluster.kill("two")
        one = command("run", workflow(image, _FLIGHTS), "--scheduler", cluster.address).wall_s
    yield f"{_FLIGHTS} flights of {megapixels(image):.0f} Mpx with prescriptions: one worker process, seconds", one
    yield "two worker processes, seconds", two
    yield "a tenth of the flights on two, seconds", few
    yield "empty tasks a second, through the scheduler", rate
    yield "ratio", f"{one / two:.2f}"

    huge = _repeated(bench, image, 100_000)

    def stop_at_the_first_tile(key, step, done, count):
        if step == "mapping":
            raise KeyboardInterrupt(time.perf_counter() - start)

    path, start = workflow(huge, 200), time.perf_counter()
    try:
        geoweed.run_workflow(path, progress=stop_at_the_first_tile)
    except KeyboardInterrupt as stopped:
        yield "200 flights of 10 Gpx: seconds until the first tile starts", stopped.args[0]
