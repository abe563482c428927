import json

import numpy as np
import pytest
import shapely

import geoweed
from geoweed import GeoweedError, GeoweedWarning, Product
from tests.helpers import CROP, DOCK, GRASS, NORTH, WEST, bare, painted_result, put, read, write_shapes


def test_comparing_two_dates(tmp_path):
    crop = bare(20, 20)
    for south, east in np.random.default_rng(0).random((500, 2)) * 19:
        put(crop, CROP, south, east, 0.2)
    before, after = crop.copy(), crop.copy()
    for codes, places in ((before, (2, 6, 10, 17)), (after, (6, 10, 14))):
        for east in places:
            put(codes, DOCK, 10, east, 0.15)
    after[:, 16 * 40 :] = 0
    first, second = (
        painted_result(tmp_path / "a", before),
        painted_result(tmp_path / "b", after, west=WEST + 1.3, north=NORTH - 0.8),
    )
    spared = write_shapes(tmp_path / "spared.gpkg", [shapely.Point(WEST + 10, NORTH - 10).buffer(1)])
    written = geoweed.prescribe(first, tmp_path / "rx", rate=200, exclude=spared)
    change = geoweed.compare(first, second, tmp_path / "change", prescription=written.location)
    assert change["shift_m"] == pytest.approx([-1.3, 0.8], abs=0.1) and change == json.loads(
        (tmp_path / "change/change.json").read_text()
    )
    assert read(tmp_path / "change/change.tif")[40, [8, 24, 40, 56, 68, 16]].tolist() == [2, 5, 4, 3, 6, 1]
    assert change["survival"] == 0.5
    other = geoweed.prescribe(painted_result(tmp_path / "c", before, west=WEST + 900), tmp_path / "other", rate=200)
    with pytest.raises(GeoweedError, match="other ground"):
        geoweed.compare(first, second, tmp_path / "no", prescription=other.location)


def patch(kind, codes, every=1):
    """Some of 64 weeds, each in a cell of its own, that fill 2 m by 2."""
    for south, east in (np.argwhere(np.ones((8, 8)))[::every] + 0.3) / 4:
        put(codes, kind, 2 + south, (1 if kind == DOCK else 5) + east)
    return codes


def test_a_survivor_does_not_count_for_its_dead_neighbours(tmp_path):
    first = painted_result(tmp_path / "a", patch(DOCK, bare(8, 8)))
    second = painted_result(tmp_path / "b", patch(DOCK, bare(8, 8), every=4))
    sprayed = geoweed.prescribe(first, tmp_path / "rx", rate=200)
    change = geoweed.compare(first, second, tmp_path / "change", prescription=sprayed, shift_m=(0, 0))
    assert change["survival"] == 0.25 and change["areas_m2"]["gone"] == pytest.approx(3, abs=0.01)
    with pytest.raises(GeoweedError, match="earlier date first"):
        geoweed.compare(second, first, tmp_path / "swapped", prescription=sprayed, shift_m=(0, 0))


def test_only_a_products_own_species_can_survive_it(tmp_path):
    def mixed(grass):
        codes = patch(DOCK, bare(8, 8))
        return put(codes, GRASS, 3.2, 2.2, 0.025 * grass)

    first, second = (painted_result(tmp_path / str(grass), mixed(grass)) for grass in (2, 0))
    products = [Product(150, "Grass", species="weed_grass"), Product(0, "None", species="weed_dock")]
    sprayed = geoweed.prescribe(first, tmp_path / "rx", products=products)
    change = geoweed.compare(first, second, tmp_path / "change", prescription=sprayed, shift_m=(0, 0))
    assert change["survival"] == 0 and change["areas_m2"]["remained"] == pytest.approx(4, abs=0.01)


def test_a_shifted_prescription_serves_after_the_first_date_is_mapped_again(tmp_path):
    first = painted_result(tmp_path / "a", patch(DOCK, bare(8, 8)))
    again = painted_result(tmp_path / "b", patch(DOCK, bare(8, 8)))
    later = painted_result(tmp_path / "c", patch(DOCK, bare(8, 8)))
    sprayed = geoweed.prescribe(first, tmp_path / "rx", rate=200, shift_m=(1.5, 1))
    with pytest.warns(GeoweedWarning, match="another result"):
        change = geoweed.compare(again, later, tmp_path / "change", prescription=sprayed, shift_m=(0, 0))
    assert change["areas_m2"]["survived"] == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_small_plots_are_not_aligned_by_their_rows_alone(tmp_path, seed):
    rng, plots = np.random.default_rng(seed), [bare(7, 7), bare(7, 7)]
    for codes in plots:
        for south, row in zip(rng.random(40) * 6.5, rng.integers(9, size=40), strict=True):
            put(codes, CROP, south, 0.75 * row, 0.25)
    results = [painted_result(tmp_path / str(number), codes) for number, codes in enumerate(plots)]
    change = geoweed.compare(*results, tmp_path / "change")
    assert change["shift_m"] == [0, 0] and "too little in common" in change["notes"][0]
