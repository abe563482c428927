import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from skimage.feature import graycomatrix, graycoprops

import geoweed
from geoweed.features import texture
from geoweed.features.cooccurrence import FEATURES
from tests.helpers import read, write

# scikit-image's rows run down, so its angles go the other way round.
ANGLES = np.radians([0, 135, 90, 45])
THEIRS = {"asm": "ASM"} | {
    name: name
    for name in ("contrast", "dissimilarity", "homogeneity", "correlation", "mean", "variance", "std", "entropy")
}


def expected(grey, levels, distance=1):
    matrices = graycomatrix(grey, [distance], ANGLES, levels, symmetric=True, normed=True)
    found = {ours: graycoprops(matrices, theirs)[0] for ours, theirs in THEIRS.items()}
    i, j = np.indices((levels, levels))
    rest = []
    for p in matrices[:, :, 0].transpose(2, 0, 1):
        sums, gaps = (np.bincount(key.ravel(), p.ravel()) for key in (i + j, abs(i - j)))
        average = (p * (i + j)).sum()
        rest.append(
            [
                (p / (1 + abs(i - j))).sum(),
                (p / (1 + ((i - j) / levels) ** 2)).sum(),
                average,
                (p * (i + j - average) ** 2).sum(),
                p.max(),
                entropy(sums),
                entropy(gaps),
            ]
        )
    names = [name for name in FEATURES if name not in THEIRS]
    found |= dict(zip(names, np.transpose(rest), strict=True))
    return np.column_stack([found[name] for name in FEATURES])


@given(st.integers(2, 150), st.integers(2, 64), st.integers(0, 99))
def test_all_sixteen_features(side, levels, seed):
    grey = (
        np.random.default_rng(seed).integers(0, levels, (side, side + 3), np.uint8).cumsum(axis=1, dtype=np.uint8)
        % levels
    )
    np.testing.assert_allclose(geoweed.cooccurrence_features(grey, levels), expected(grey, levels), atol=1e-6)


@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([3, 7, 47]), st.integers(1, 2), st.integers(0, 99))
def test_a_sliding_window_equals_one_counted_afresh(height, width, window, distance, seed):
    rng = np.random.default_rng(seed)
    grey, valid = rng.integers(0, 5, (height, width), np.uint8), rng.random((height, width)) > 0.2
    at, reach = np.flatnonzero(rng.random(grey.size) < rng.random()), window // 2
    wanted = texture.feature_indexes("asm,contrast,correlation,homogeneity,entropy")
    parts = [
        np.s_[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
        for y, x in zip(*divmod(at, width), strict=True)
    ]
    afresh = np.reshape(
        [geoweed.cooccurrence_features(grey[part], 5, valid[part], distance) for part in parts], (-1, 4, 16)
    )
    for direction, (down, across) in enumerate(texture.DIRECTIONS.values()):
        slid = texture.in_windows(grey, valid, at, window, 5, (down * distance, across * distance), wanted)
        np.testing.assert_allclose(slid.T, afresh[:, direction, wanted], rtol=1e-5, atol=1e-6)


def test_windows_have_no_seams_and_keep_the_grid(sim, cli, tmp_path):
    cli(
        "texture",
        sim / "train.tif",
        "--band",
        2,
        "--window",
        7,
        "--levels",
        64,
        "--directions",
        "spread",
        "-o",
        "texture.tif",
    )
    layers, grey = read(tmp_path / "texture.tif"), read(sim / "train.tif")[1] // 4
    for row, column in [(0, 0), (511, 512), (513, 1023), (999, 1249), (300, 77)]:
        table = expected(grey[max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4], 64)
        np.testing.assert_allclose(
            layers[:, row, column], [*table.mean(axis=0), *table.std(axis=0)], rtol=1e-4, atol=1e-4
        )


def test_regions_and_whole_pictures(sim, cli, tmp_path):
    rgb = read(sim / "train.tif")
    write(
        tmp_path / "regions.tif",
        np.tile(np.where(np.arange(1250) < 400, 3, 9).astype("i4"), (1000, 1)),
        like=sim / "train.tif",
    )
    for name, options, part in (("whole", [], np.s_[:]), ("regions", ["--regions", "regions.tif"], np.s_[:, 400:])):
        cli("texture", sim / "train.tif", "--band", "V", "-o", f"{name}.csv", *options)
        row = pd.read_csv(tmp_path / f"{name}.csv").iloc[-1]
        assert row[list(FEATURES)].values == pytest.approx(
            expected(rgb.max(axis=0)[part] // 4, 64).mean(axis=0), rel=1e-5
        )


@pytest.mark.parametrize(
    "words", [["--window", 8], ["--band", 9], ["--features", "fluff"], ["--levels", 999], ["--band", "nir"]]
)
def test_bad_options(sim, cli, tmp_path, words):
    assert (
        "error: " in cli("texture", sim / "train.tif", "-o", "a.tif", *words, fails=True)
        and not (tmp_path / "a.tif").exists()
    )


def test_fractions_are_refused_and_masked_pixels_left_out():
    grey = np.random.default_rng(0).integers(0, 64, (20, 30)).astype(float)
    whole = geoweed.cooccurrence_features(grey[:, :15])
    grey[:, 15:] = np.nan
    for wrong in (grey, grey[:, :15] / 64):
        with pytest.raises(geoweed.GeoweedError, match="whole numbers"):
            geoweed.cooccurrence_features(wrong)
    np.testing.assert_allclose(geoweed.cooccurrence_features(np.ma.masked_invalid(grey)), whole)
