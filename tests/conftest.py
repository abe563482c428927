import os
from pathlib import Path

import pytest
from hypothesis import settings

import geoweed
from geoweed.cli.main import main
from geoweed.simulate import CLASS_NAMES, simulate_field
from tests import servers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

os.environ.update(servers.s3_settings())
os.environ.pop("DASK_SCHEDULER_ADDRESS", None)


@pytest.fixture(scope="session")
def data():
    """Public labelled fields, odd mosaics, plant pictures and ISOXML sets, which the repository does not hold."""
    folder = Path(os.environ.get("GEOWEED_DATA", Path(__file__).parents[2] / "shared" / "data"))
    servers.need(folder.is_dir(), "the real data is not here: point GEOWEED_DATA at it")
    return folder


@pytest.fixture(scope="session")
def sim(tmp_path_factory):
    """A folder with a simulated field, its truth, and a model trained on another part of it."""
    folder = tmp_path_factory.mktemp("sim")
    simulate_field(5, 4, seed=1).write(folder / "train.tif", folder / "labels.tif")
    simulate_field(9, 5, seed=2, east_m=5).write(folder / "field.tif", folder / "truth.tif")
    geoweed.train(folder / "train.tif", folder / "labels.tif", class_names=CLASS_NAMES).save(folder / "model.gwm")
    return folder


@pytest.fixture(scope="session")
def model(sim):
    return geoweed.load_model(sim / "model.gwm")


@pytest.fixture(scope="session")
def result(sim, model):
    return geoweed.map_to_folder(sim / "field.tif", model, sim / "result")


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with servers.Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with servers.S3(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in a scratch folder. Returns all that it printed, having checked its status."""
    monkeypatch.chdir(tmp_path)

    def run(*words, fails=False):
        try:
            status = main([str(word) for word in words])
        except SystemExit as exit:
            status = exit.code
        printed = "".join(capsys.readouterr())
        assert bool(status) == fails, printed
        assert "Traceback" not in printed and "fault in geoweed" not in printed, printed
        return printed

    return run
