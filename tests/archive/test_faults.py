"""A season from S3 to S3 on real Dask processes, with each part killed in turn."""

import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

import geoweed
from geoweed.simulate import simulate_field
from tests import servers
from tests.helpers import assert_same_result

EXAMPLE = Path(__file__).parents[2] / "workflows/s3.yaml"
FLIGHTS = ("east", "west")


@pytest.fixture(scope="module")
def local(sim, s3, tmp_path_factory):
    """The same flights mapped on local threads."""
    folder = tmp_path_factory.mktemp("local")
    s3.store.put_file(sim / "model.gwm", "my-bucket/model.gwm")
    for seed, name in enumerate(FLIGHTS):
        simulate_field(13, 9, seed).write(folder / f"{name}.tif")
        s3.store.put_file(folder / f"{name}.tif", f"my-bucket/flights/{name}.tif")
        geoweed.map_to_folder(folder / f"{name}.tif", sim / "model.gwm", folder / name)
    return folder


@pytest.fixture
def season(request, local, s3, cluster, tmp_path):
    class Season:
        out = f"my-bucket/{request.node.name}"

        def start(self):
            (tmp_path / "season.yaml").write_text(
                EXAMPLE.read_text().replace("my-bucket/results", self.out) + "tile: 1024\n"
            )
            words = [sys.executable, "-m", "geoweed", "run", tmp_path / "season.yaml", "--scheduler", cluster.address]
            return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

        def records(self):
            return {
                name: details["LastModified"]
                for name, details in s3.store.find(self.out, detail=True).items()
                if "/records/" in name
            }

        def wait_for_tiles(self, count):
            servers.wait_for(lambda: len(self.records()) >= count, "tiles")

        def check(self, run):
            printed = run.communicate(timeout=240)[0]
            assert run.returncode == 0 and "testsecret" not in printed, printed
            s3.store.get(f"{self.out}/", str(tmp_path / "got"), recursive=True)
            for name in FLIGHTS:
                assert_same_result(local / name, tmp_path / "got" / name)
                assert (tmp_path / "got" / name / "prescription/prescription.gpkg").exists()

    return Season()


def test_a_clean_run(season):
    season.check(season.start())
    result = geoweed.open_result(f"s3://{season.out}/east")
    assert float(result.cells.weed_cover.max()) > 0 and len(result.plants)
    assert geoweed.open_season(f"s3://{season.out}").weed_cover.mean().compute() > 0


def test_a_killed_worker(season, cluster):
    run = season.start()
    season.wait_for_tiles(3)
    cluster.kill("one")
    cluster.start_worker("one")
    season.check(run)


def test_a_killed_client(season):
    draw = random.Random(0)
    for tiles in (2, 7):
        run = season.start()
        season.wait_for_tiles(tiles)
        time.sleep(draw.uniform(0, 0.4))
        run.kill()
        run.communicate()
    season.check(season.start())


def test_a_resume_writes_no_finished_tile_again(season):
    run = season.start()
    season.wait_for_tiles(2)
    run.kill()
    run.communicate()
    finished = season.records()
    time.sleep(1.1)  # The store keeps times in whole seconds.
    run, seen = season.start(), set()
    while run.poll() is None:
        seen |= season.records().items()
    assert finished and {(name, written) for name, written in seen if name in finished} == finished.items()
    season.check(run)


def test_a_restarted_store(season, s3):
    run = season.start()
    season.wait_for_tiles(3)
    s3.kill("weed")
    s3.start()
    run.communicate(timeout=240)
    season.check(season.start())


def test_a_signed_url_leaves_no_signature(local, s3, sim, tmp_path, cli):
    url = s3.store.url("my-bucket/flights/east.tif")
    printed = cli("map", url, "--model", sim / "model.gwm", "-o", "out") + cli(
        "info", url.replace("east", "none"), fails=True
    )
    assert_same_result(local / "east", tmp_path / "out")
    assert "Signature" in url and "Signature" not in printed + (tmp_path / "out/summary.json").read_text()
