import importlib.util
import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import geoweed
from geoweed.fewshot.photos import read_photo
from geoweed.mapping import naming
from geoweed.simulate import CLASS_NAMES
from tests import servers
from tests.helpers import assert_same_result, read


@pytest.fixture(scope="module")
def examples(sim, model, tmp_path_factory):
    """Pictures of the two simulated species, under new names."""
    folder = tmp_path_factory.mktemp("chips")
    geoweed.extract_chips(geoweed.map_to_folder(sim / "train.tif", model, folder / "result"), folder / "plants")
    for old, new in (("weed_broadleaf", "Fat Hen"), ("weed_grass", "ryegrass")):
        (folder / "plants" / old).rename(folder / "plants" / new)
    return folder / "plants"


@pytest.fixture(scope="module")
def species(examples):
    return geoweed.train_species(examples, features="texture")


@pytest.fixture
def with_torch():
    servers.need(importlib.util.find_spec("transformers"), "the extra fewshot is not installed")


def test_photos_as_cameras_save_them(tmp_path):
    upright = np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.PNG", exif=exif)
    assert (read_photo(tmp_path / "turned.PNG") == upright).all()
    for name, hidden in (("a", 0), ("b", 255)):
        Image.fromarray(np.dstack([np.full_like(upright, hidden), np.zeros((20, 30), np.uint8)])).save(
            tmp_path / f"{name}.png"
        )
    assert (read_photo(tmp_path / "a.png") == read_photo(tmp_path / "b.png")).all()


def test_arrays_and_deep_files_are_read_as_plain_files_are(tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (600, 700), np.uint8)
    Image.fromarray(grey).save(tmp_path / "plain.png")
    Image.fromarray(grey * np.uint16(16)).save(tmp_path / "12-bit.tif")
    Image.fromarray(grey / np.float32(255)).save(tmp_path / "float.tif")
    for photo in (grey, np.dstack([grey] * 3), Image.fromarray(grey), tmp_path / "12-bit.tif", tmp_path / "float.tif"):
        np.testing.assert_allclose(read_photo(photo), read_photo(tmp_path / "plain.png").astype(int), atol=1)
    with pytest.raises(geoweed.GeoweedError, match="uint8"):
        read_photo(grey / 255)


@pytest.mark.parametrize(("shots", "copies"), [(1, 1), (12, 2)])
def test_one_picture_or_copies_of_each_still_name_new_ones(examples, tmp_path, shots, copies):
    unseen = []
    for folder in (path for path in examples.iterdir() if path.is_dir()):
        (tmp_path / folder.name).mkdir()
        pictures = sorted(folder.iterdir())
        unseen += pictures[shots : shots + 10]
        for number, path in enumerate(pictures[:shots] * copies):
            shutil.copy(path, tmp_path / folder.name / f"{number}.png")
    assert geoweed.train_species(tmp_path, features="texture").predict(unseen).count(None) < len(unseen) / 4


def test_a_species_that_the_model_knows_keeps_its_code(model, species):
    classes = naming._with_species(model.classes, replace(species, names=("dock", "weed_grass")))
    assert {entry.code: entry.name for entry in classes} == dict(
        enumerate(["soil", "crop", "weed", "weed_grass", "dock"], 1)
    )


def test_the_commands_with_stray_files(examples, cli, tmp_path):
    folder = shutil.copytree(examples, tmp_path / "plants")
    for name in ("notes.txt", "ryegrass/Thumbs.db", "ryegrass/._IMG_1.JPG"):
        (folder / name).write_text("stray")
    scores = json.loads(
        cli("chips", "evaluate", folder, "--features", "texture", "--shots", 12, "--draws", 5, "--json")
    )
    assert scores["accuracy"] > 70 and scores["interval"][0] <= scores["accuracy"] <= scores["interval"][1]
    cli("chips", "train", folder, "--features", "texture", "--stepwise", "-o", "species.gwm")
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (60, 60, 3), np.uint8)).save(tmp_path / "noise.JPG")
    names = json.loads(cli("chips", "predict", "species.gwm", folder / "ryegrass", "noise.JPG", "--json"))
    assert names.pop("noise.JPG") is None and np.mean([name == "ryegrass" for name in names.values()]) > 0.85
    assert "chips train" in cli("map", "a.tif", "--model", "species.gwm", "-o", "out", fails=True)


@pytest.mark.parametrize("most_named", [3000, 80])
def test_naming_changes_the_species_and_nothing_else(sim, model, result, species, tmp_path, monkeypatch, most_named):
    monkeypatch.setattr(naming, "MOST_NAMED", most_named)
    named = geoweed.map_to_folder(sim / "field.tif", model, tmp_path / "out", species=species)
    np.testing.assert_array_equal(named.cells.weed_cover, result.cells.weed_cover)
    assert (
        named.cells.species.values.tolist() == ["weed", "fat hen", "ryegrass"]
        and (named.plants.id == result.plants.id).all()
    )
    code_of, truth, found = (
        {entry.name: entry.code for entry in named.classes},
        read(sim / "truth.tif"),
        read(named.file("classes.tif")),
    )
    for true_name, name in (("weed_broadleaf", "fat hen"), ("weed_grass", "ryegrass")):
        assert np.mean(found[(truth == CLASS_NAMES.index(true_name) + 1) & (found > 2)] == code_of[name]) > 0.6
    written = geoweed.prescribe(
        named, tmp_path / "rx", rate=100, products=[geoweed.Product(200, "Grass", species="ryegrass")]
    )
    assert all(row["mix"] > 0 for row in written.totals.products)
    geoweed.map_to_folder(sim / "field.tif", model, tmp_path / "tiled", species=species, tile_px=1024)
    assert_same_result(tmp_path / "out", tmp_path / "tiled")


def test_without_torch_the_message_says_what_to_install(examples, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "geoweed.fewshot.networks", raising=False)
    assert "[fewshot]" in cli("chips", "evaluate", examples, fails=True)


def test_the_pretrained_embedding_learns_real_leaves(data, with_torch, tmp_path):
    for source in (data / "chips/plantvillage/target").iterdir():
        (tmp_path / source.name).mkdir()
        for path in sorted(source.iterdir())[:12]:
            shutil.copy(path, tmp_path / source.name)
    assert geoweed.evaluate_species(tmp_path, shots=5)["accuracy"] > 85


@pytest.mark.parametrize("loss", ["triplet", "contrastive", "plain"])
def test_tuning_a_local_network_separates_the_classes(with_torch, examples, tmp_path, loss):
    import torch
    import transformers

    from geoweed.fewshot.learn import describer_of
    from geoweed.fewshot.photos import labelled_photos

    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, patch_size=32, image_size=224
    )
    transformers.Dinov2Model(config).save_pretrained(tmp_path / "tiny")
    photos, labels, _ = labelled_photos(examples)

    def separation(epochs):
        geoweed.finetune(examples, tmp_path / f"{epochs}.gwm", loss=loss, network=tmp_path / "tiny", epochs=epochs)
        points = describer_of("embedding", tmp_path / f"{epochs}.gwm").describe(photos)
        assert points.shape == (len(photos), 128)
        return np.linalg.norm(points[labels == 0].mean(axis=0) - points[labels == 1].mean(axis=0))

    assert separation(15) > 1.1 * separation(0.01)
    with pytest.raises(geoweed.GeoweedError, match="tuned again"):
        geoweed.finetune(examples, tmp_path / "again.gwm", network=tmp_path / "15.gwm")
