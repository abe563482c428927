"""Floors under the figures in docs/benchmarks.md."""

import pytest

import geoweed
from tests.helpers import assert_same_result


@pytest.mark.parametrize(("name", "least_miou"), [("potato", 77.5), ("maize", 78.5), ("beet", 76.5)])
def test_accuracy_and_the_same_result_on_a_cluster(data, cluster, tmp_path, name, least_miou):
    field = data / "fields" / name
    model = geoweed.train(
        field / "train.tif", field / "train_labels.tif", class_names=(field / "classes.txt").read_text(), check=False
    )
    result = geoweed.map_to_folder(field / "test.tif", model, tmp_path / "threads")
    assert geoweed.evaluate(result, field / "test_truth.tif")["miou"] >= least_miou
    geoweed.map_to_folder(field / "test.tif", model, tmp_path / "cluster", tile_px=2048, scheduler=cluster.address)
    assert_same_result(tmp_path / "threads", tmp_path / "cluster")


@pytest.mark.parametrize(("name", "least_miou"), [("potato", 75), ("maize", 77), ("beet", 70)])
def test_accuracy_from_twenty_outlines_a_class(data, tmp_path, name, least_miou):
    field = data / "fields" / name
    names = (field / "classes.txt").read_text()
    model = geoweed.train(field / "train.tif", field / "train_polygons.gpkg", class_names=names, check=False)
    result = geoweed.map_to_folder(field / "test.tif", model, tmp_path / "result")
    assert geoweed.evaluate(result, field / "test_truth.tif")["miou"] >= least_miou
