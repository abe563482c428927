"""Files that a release wrote, from a simulated field. Never make these again: add the next version's beside them."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import geoweed
from geoweed.archive.workflow import read_workflow


def leaves(width, seed):
    """Green stripes on brown."""
    on = (np.add(*np.indices((64, 64))) // width % 2)[..., None]
    noise = np.random.default_rng(seed).integers(0, 20, (64, 64, 3))
    return (np.where(on, (60, 140, 50), (120, 95, 70)) + noise).astype(np.uint8)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("species-*.gwm")), ids=lambda path: path.stem)
def test_species_models_still_name(path):
    """Each learnt from `leaves` of widths 7 and 20, with seeds 0 to 9."""
    assert geoweed.load_species_model(path).predict([leaves(20, 0), leaves(7, 0)]) == ["broad", "narrow"]


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("*.zip")), ids=lambda path: path.stem)
def test_they_open_whole(archive, tmp_path):
    with zipfile.ZipFile(archive) as files:
        files.extractall(tmp_path)
    (flight,) = read_workflow(tmp_path / "season.yaml").flights
    result = geoweed.open_result(flight.request.out)
    mapped = geoweed.map_weeds(flight.request.image, tmp_path / "model.gwm")
    assert geoweed.load_model(tmp_path / "model.gwm").hash == result.summary["model"]["hash"]
    assert np.mean(mapped.classes.values == result.pixels.classes.values) > 0.995
    assert (~result.plants.doubtful).sum() == result.summary["plants"]["weeds"] > 0
    assert geoweed.open_season(tmp_path / "results").weed_cover.max() > 0
    (export,) = geoweed.export(result.file("prescription"), tmp_path / "out", "geojson")
    assert (
        export.totals.products[0]["mix"] == pytest.approx(200 * export.totals.sprayed_ha) and export.totals.sprayed_ha
    )
    geoweed.write_report(result, tmp_path / "report.html", result.file("prescription"))
