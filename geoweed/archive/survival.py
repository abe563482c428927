"""The share of the sprayed weeds that still stand."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from geoweed import vectors
from geoweed.archive.alignment import Shift
from geoweed.imagery.grid import Grid
from geoweed.jit import Array
from geoweed.products.result import Result

_SAME_PLANT_M = 0.25


class Treatment(NamedTuple):
    """One product."""

    species: Sequence[str]
    """With none, it is for all."""
    cells: Array
    """Those of the first date's image that it went on."""

    def species_in(self, result: Result) -> list[str]:
        """All weeds, where a result does not tell these apart."""
        return list(self.species) if self.species and set(self.species) <= set(result.weeds) else result.weeds


def survival(
    first: Result, second: Result, grid: Grid, shift: Shift, treatments: Sequence[Treatment], known: Array
) -> float | None:
    """Each later weed stands for one earlier weed at most, or one survivor would count for its dead neighbours."""
    if not (treatments and first.summary["plants"] and second.summary["plants"]):
        return None
    (before, were), (after, are) = _sure_weeds(first, grid, (0, 0)), _sure_weeds(second, grid, shift)
    cell = tuple(np.clip(before, 0, np.subtract(known.shape, 1)).astype(int).T)
    treated, survived = np.zeros((2, len(before)), bool)
    for treatment in treatments:
        own = (treatment.cells & known)[cell] & np.isin(were, treatment.species_in(first))
        later = KDTree(after[np.isin(are, treatment.species_in(second))])
        near = KDTree(before[own]).sparse_distance_matrix(
            later, _SAME_PLANT_M / grid.pixel_size_m, output_type="coo_array"
        )
        near.data[:] = 1  # A distance of 0 is a match too.
        treated |= own
        survived[own] |= maximum_bipartite_matching(near.tocsr(), "column") >= 0
    return round(float(survived[treated].mean()), 4) if treated.any() else None


def _sure_weeds(result: Result, grid: Grid, shift: Shift) -> tuple[Array, Array]:
    """Their (row, column) on the grid, and their species."""
    table = result.read_plants(["species", "doubtful", "x", "y"])
    sure = ~table["doubtful"].astype(bool)
    east, north = vectors.reproject_xy((table["x"][sure], table["y"][sure]), result.grid.crs, grid.crs)
    return np.column_stack(grid.row_column(east + shift[0], north + shift[1])), table["species"][sure]
