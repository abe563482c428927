"""Each kernel against its plain twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal
from skimage.measure import regionprops

from geoweed.features import filters, regions
from geoweed.features.colour import Palette, local_means, shares, window_sums
from geoweed.features.context import Places
from geoweed.features.cooccurrence import FEATURES
from geoweed.features.filters import Bank, Filter
from geoweed.features.pixels import pixel_bank
from geoweed.imagery.grid import Window
from geoweed.products.cells import count_cells
from geoweed.segment.graph import Graph
from geoweed.segment.pixels import Pixels
from geoweed.segment.runs import components, find_runs, paint, sector_of, touching

sides, seeds = st.integers(1, 70), st.integers(0, 999)


def noise(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


@given(sides, sides, st.integers(1, 9), seeds)
def test_filters(height, width, step, seed):
    plane, taps = noise(seed, height, width), np.zeros(2 * step + 1)
    taps[::step] = 1, 2, 1
    weights = np.outer(taps, taps)
    assert np.abs(filters.smooth(plane, step) - ndimage.correlate(plane / 16, weights, mode="nearest")).max() <= 1
    for ours, theirs in ((filters.grow, ndimage.maximum_filter), (filters.shrink, ndimage.minimum_filter)):
        assert (ours(plane, step) == theirs(plane, footprint=weights > 0, mode="nearest")).all()


@given(st.integers(1, 300), st.integers(1, 1000), st.sampled_from([0.0005, 0.02, 0.9]), seeds)
def test_a_bank_at_scattered_pixels(height, width, share, seed):
    planes, mask = noise(seed, 2, height, width), np.random.default_rng(seed).random((height, width)) < share
    first, second = Filter(0), Filter(1)
    bank = Bank([second.grow(1, 3, 9), first.shrink(1).beside(-2, 3), first.detail(1), first.smooth(1), second])
    wide, moved, detail, blurred, plain = bank.at(planes, Pixels.of(mask))
    assert (wide == ndimage.maximum_filter(planes[1], 27, mode="nearest")[mask]).all()
    assert (moved == ndimage.minimum_filter(np.pad(planes[0], 4, "edge"), 3)[2:-6, 7:-1][mask]).all()
    assert (detail == (8 * np.abs(planes[0][mask] - blurred.astype(int))).clip(max=255)).all()
    assert (plain == planes[1][mask]).all()


@given(sides, st.integers(1, 1000), seeds)
def test_pixels_take_and_put_like_a_mask(height, width, seed):
    plane, mask, grids = noise(seed, height, width), noise(seed + 1, height, width) > 40, noise(seed, 2, 5, 63)
    pixels, out = Pixels.of(mask), np.zeros_like(plane)
    pixels.put(out, pixels.take(plane))
    pixels.take_blocks(grids, 16, looked_up := np.empty((2, len(pixels)), np.uint8))
    assert (out == plane * mask).all() and (looked_up == grids[(..., *np.array(np.nonzero(mask)) // 16)]).all()


@given(sides, sides, st.integers(0, 12), seeds)
def test_window_sums(height, width, radius, seed):
    grid, square = noise(seed, height, width).astype(np.int32), np.ones((2 * radius + 1,) * 2, np.int32)
    assert (window_sums(grid[None], radius)[0] == signal.convolve2d(grid, square, "same")).all()


def test_appearance():
    colours, mask = noise(0, 3, 24, 40), noise(1, 24, 40) > 60
    pixels, runs = Pixels.of(mask), find_runs(mask, 8)
    table = pixel_bank(3).at(colours, pixels, spare_rows=2)
    table[-2:] = noise(2, 2, len(pixels)) | 1
    region = components(len(runs), touching(runs), sector_of(runs, 8))
    found = regions.appearance(runs, region, pixels.places_of(runs), table, colours[1])
    number, padded = region.repeat(runs[:, 2] - runs[:, 1]), np.pad(colours[0], 1, "edge").astype(int)
    slopes = (padded[1:-1, 2:] - padded[1:-1, :-2]) ** 2 + (padded[2:, 1:-1] - padded[:-2, 1:-1]) ** 2
    for k, row in enumerate(found):
        own = number == k
        expected = [*np.average(table[np.r_[:22, -2:0]][:, own], 1, table[-2, own]), colours[0][mask][own].std()]
        np.testing.assert_allclose(row[:26], [*expected, np.sqrt(slopes[mask][own].mean())], rtol=1e-5)


@given(sides, sides, seeds)
def test_texture_pairs_pixels_in_a_chequer(height, width, seed):
    plane, mask = noise(seed, height, width), noise(seed + 1, height, width) > 20
    runs, (y, x) = find_runs(mask, 20), np.nonzero(mask)
    beside = np.pad(plane, (0, 1), "edge")[y + (x + y) % 2, x + 1 - (x + y) % 2]
    found = regions.region_texture(runs, np.zeros(len(runs), np.int32), plane, np.array([FEATURES.index("contrast")]))
    squares = (plane[mask] // 8 - beside.astype(int) // 8) ** 2
    assert found.sum() == pytest.approx(squares.sum() / max(len(squares), 1))


def test_palette():
    bands, valid = noise(0, 4, 9, 33), noise(1, 9, 33) > 50
    palette = Palette(np.random.default_rng(0).normal(20, 30, (4, 5)).astype(np.float32), np.arange(4, dtype=np.uint8))
    pixels = bands[:, valid].T.astype(float)
    expected = shares(pixels) @ palette.weights[:, :4].T + palette.weights[:, 4]
    expected[:, 1] = pixels.mean(axis=1)
    colours = palette.colours(bands, valid)
    assert np.abs(colours[:, valid].T - expected.clip(0, 255)).max() <= 0.51
    assert (palette.soil == colours[:, ~valid].T).all()


def test_local_means_tend_to_the_typical_where_the_mask_is_empty():
    planes, mask = np.full((1, 64, 160), 200, np.uint8), np.tile(np.arange(160) < 64, (64, 1))
    means = local_means(planes, lambda strip: mask[strip.slices], np.array([50]), (1,))[0]
    assert means[1, 1] > 190 and means[1, -1] == 50


@given(sides, sides, st.integers(1, 30), seeds)
def test_components_and_moments(height, width, cut, seed):
    mask = noise(seed, height, width) > 150
    runs = find_runs(mask, cut)
    pairs = touching(runs)
    label = components(len(runs), pairs)
    expected = ndimage.label(mask, np.ones((3, 3)))[0]
    assert (paint(runs, label + 1, mask.shape) == expected).all()
    for sums, region in zip(regions.moments(runs, pairs, label), regionprops(expected), strict=True):
        assert sums[regions.AREA] == region.area and tuple(sums[regions.TOP :]) == region.bbox
        assert sums[regions.SUM_XX] == (region.coords[:, 1] ** 2).sum()
        assert sums[regions.SUM_XY] == region.coords.prod(axis=1).sum()


def test_graph_borders():
    runs = find_runs(np.ones((4, 8), bool), 4)
    graph = Graph.of(touching(runs), (runs[:, 1] // 4).astype(np.int32), 2)
    assert graph.neighbour.tolist() == [1, 0] and graph.border.tolist() == [4, 4]
    assert graph.spread(np.float32([[0], [8]]), np.float32([4, 12]), 1).ravel().tolist() == [4, 6]


@given(st.integers(1, 400), st.integers(0, 40), st.integers(1, 70), seeds)
def test_means_round_regions(count, width, radius, seed):
    rng = np.random.default_rng(seed)
    centre, values = rng.integers(0, 128, (count, 2), np.int32), rng.random((count, width), np.float32)
    mass, some = 1 + rng.random(count, np.float32), rng.permutation(count)[: count // 3]
    weight = (1 - ((centre[:, None] - centre) ** 2).sum(axis=2) / radius**2).clip(0) ** 2 * mass
    places, total = Places.of(centre, (128, 128)), weight.sum(axis=1, keepdims=True)
    means = places.means(values, mass, radius, np.arange(count))
    np.testing.assert_allclose(means, np.hstack([weight @ values / total, np.sqrt(total) / radius]), rtol=1e-4)
    assert (places.means(values, mass, radius, some) == means[some]).all()


@pytest.mark.parametrize("angle", [0, 0.6, 2.0])
def test_row_features_tell_on_from_off(angle):
    along, across = (grid.ravel() for grid in np.meshgrid(np.arange(-250, 250, 9), np.arange(-250, 251, 50)))
    points = np.vstack([np.column_stack([along, across]), [[0, 0], [0, 25]]])
    centre = (points @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]] + 420).astype(np.int32)
    on, off = Places.of(centre, (840, 840)).rows(np.full(len(centre), 50, np.float32), np.array([-2, -1]) + len(centre))
    assert on[0] > 3 * off[0]


@given(st.integers(1, 300), sides, st.integers(1, 300), st.integers(0, 500), seeds)
def test_counting_cells(height, width, cell, corner, seed):
    codes, core = noise(seed, height, width) % 4, Window(corner, corner, corner + height, corner + width)
    expected = np.zeros((4, *core.coarsened(cell, cell).shape), int)
    np.add.at(expected, (codes, *((np.indices(codes.shape) + corner) // cell - corner // cell)), 1)
    assert (count_cells(codes, core, (cell, cell), 3)[1:] == expected[1:]).all()
