"""A result's weeds on a machine's grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from geoweed import vectors
from geoweed.imagery import burn
from geoweed.imagery.grid import Grid
from geoweed.jit import Array
from geoweed.prescription.settings import SpraySettings
from geoweed.products.cells import WEEDY_M2
from geoweed.products.plants import BOX_COLUMNS, speck_px
from geoweed.products.result import Result

_UNSEEN_M = 0.02
_ALWAYS_M2, _EVERY_SURE_WEED = 0.01, 0.99
_SQUARE_M, _AROUND = 0.25, range(-2, 3)
"""Cover and density are judged over five by five squares, whatever the machine. In one, any weed is 16 plants/m²."""


@dataclass(frozen=True)
class Weeds:
    """Every candidate plant on ground that could be sprayed."""

    grid: Grid
    judged: Array
    """The cells of the field in which weeds could be seen."""
    place: Array
    """(n, 2) row and column, with their fractions."""
    spots: Array
    """(n, 4) top, left, bottom and right in cells, with the margin and the least length."""
    probability: Array
    species: Array
    area_m2: Array
    is_sure: Array
    is_patch: Array
    box_px: Array
    """(n, 4) top, left, bottom and right in the mosaic's pixels."""

    @classmethod
    def of(cls, result: Result, grid: Grid, settings: SpraySettings, inside: Array, judged: Array) -> Weeds:
        table = result.read_plants(["species", "probability", "doubtful", "patch", "area_m2", "x", "y", *BOX_COLUMNS])

        def placed(x: Array, y: Array) -> tuple[Array, Array]:
            east, north = vectors.reproject_xy((x, y), result.grid.crs, grid.crs)
            return grid.row_column(east + settings.shift_m[0], north + settings.shift_m[1])

        top, left, bottom, right = (table[name] for name in BOX_COLUMNS)
        corners = np.array(
            placed(*result.grid.xy(np.array([top, top, bottom, bottom]), np.array([left, right, left, right])))
        )
        margin = settings.margin_m / settings.cell_m
        spots = np.column_stack([*corners.min(axis=1) - margin, *corners.max(axis=1) + margin])
        # Only the greenest part of a faint plant shows.
        spots += table["doubtful"][:, None] * _UNSEEN_M / settings.cell_m * np.array([-1, -1, 1, 1])
        lacking = np.maximum(settings.min_length_m / settings.cell_m - (spots[:, 2] - spots[:, 0]), 0)
        spots[:, [0, 2]] += lacking[:, None] * [-0.5, 0.5]
        own = np.column_stack(placed(table["x"], table["y"]))
        place = own.clip(0, np.subtract(grid.window.shape, 1e-6))
        # A weed just off the field by the image's word may be on it in truth.
        near = ndimage.maximum_filter(inside, 2 * int(np.ceil(margin)) + 1)
        kept = near[tuple(place.T.astype(int))] & (abs(own - place).max(axis=1) <= np.ceil(margin))
        values = (
            place,
            spots,
            table["probability"],
            table["species"],
            table["area_m2"],
            ~table["doubtful"].astype(bool),
            table["patch"].astype(bool),
            np.column_stack([top, left, bottom, right]),
        )
        return cls(grid, judged, *(column[kept] for column in values))

    @cached_property
    def cell(self) -> tuple[Array, ...]:
        """The row and column under each."""
        return tuple(self.place.T.astype(int))

    @property
    def expected(self) -> Array:
        """How much each counts as a weed. A speck counts for less than a plant, and a doubtful one for little."""
        return np.asarray(self.probability * np.minimum(self.area_m2 / WEEDY_M2, 1) ** np.where(self.is_sure, 1, 3))

    def holding(self, species: Sequence[str], result: Result) -> Array:
        """The sure plants of other species that may hold some of these: weeds that touch are mapped as one plant."""
        others = self.is_sure & ~np.isin(self.species, species)
        if others.any():
            # Halved, as a cell's edge may cut the part in two.
            present = result.cells_with(species, speck_px(result.grid) / 2)
            before = np.pad(present, (1, 0)).cumsum(0, np.int32).cumsum(1, np.int32)
            top, left = (self.box_px[:, :2] // result.summary["cell_px"]).T
            bottom, right = ((self.box_px[:, 2:] - 1) // result.summary["cell_px"] + 1).T
            others &= before[bottom, right] + before[top, left] > before[top, right] + before[bottom, left]
        return np.asarray(others)

    def surest(self, share: float, allowed: Array) -> Array:
        """The plants that make up this share of each species' expected weeds on allowed cells, the likeliest first."""
        # A large plant that may well be a weed is worth its one spot, however many sure seedlings there are.
        chosen = self.probability * self.area_m2 >= _ALWAYS_M2 if share >= 0.5 else np.zeros(len(self.species), bool)
        for name in set(self.species):
            own = self.species == name
            expected, counted = self.expected[own], allowed[self.cell][own]
            ranked = np.sort(expected[counted] if counted.any() else expected)[::-1]
            last = min(int(np.searchsorted(ranked.cumsum(), share * ranked.sum())), len(ranked) - 1)
            # A sure seedling is never dropped for its size alone.
            chosen[own] |= (expected >= ranked[last]) | (self.is_sure[own] & (share >= _EVERY_SURE_WEED))
        return chosen

    def pressure(self, chosen: Array, by: str) -> Array:
        """The cover or the plants/m² of the chosen plants, round each plant."""
        amount = self.area_m2.copy()
        if by == "density":
            # Weeds that have grown together are as many as would fit in their patch.
            single = self.area_m2[self.is_sure & ~self.is_patch]
            amount = np.where(self.is_patch, np.maximum(amount / (single.mean() if len(single) else WEEDY_M2), 1), 1)
        amount *= chosen * np.where(self.is_sure, 1, self.probability)
        cells = _SQUARE_M / abs(self.grid.transform.determinant) ** 0.5
        square = (self.place / cells).astype(int)
        # A coarse machine may have a vast field, so only the squares with weeds are held, in scan order.
        key, row = square[:, 0] << 32 | square[:, 1], 1 << 32
        order = np.argsort(key)
        key, before = key[order], np.append(0, amount[order].cumsum())
        near, seen = np.zeros((2, len(key)))
        for down in _AROUND:
            first, last = (np.searchsorted(key, key + down * row + end) for end in (_AROUND.start, _AROUND.stop))
            near[order] += before[last] - before[first]
            for across in _AROUND:
                at = (square + np.array([down, across]) + 0.5) * cells
                seen += ndimage.map_coordinates(self.judged, at.T - 0.5, order=0, mode="grid-constant")
        return np.asarray(near / seen.clip(1) / (cells * self.grid.pixel_size_m) ** 2)

    def share_of(self, chosen: Array, counted: Array) -> float:
        total = self.expected[counted].sum()
        return float(self.expected[chosen & counted].sum() / total) if total else 1.0

    def curve(self, allowed: Array, always: Array, field_cells: int) -> tuple[Array, Array]:
        """Shares of the field sprayed and of the weeds covered, as ever less likely plants are added."""
        priority = burn.paint_boxes(self.spots, np.ceil(self.expected * 250), self.grid.window.shape)
        priority[always] = 251
        priority[~allowed] = 0
        cells = sum(
            np.bincount(rows.ravel(), minlength=252) for rows in np.array_split(priority, len(priority) // 256 + 1)
        )
        weeds = np.bincount(priority[self.cell], self.expected, 252)
        return np.cumsum(np.asarray(cells)[:0:-1]) / max(field_cells, 1), np.cumsum(weeds[:0:-1]) / max(
            weeds.sum(), 1e-9
        )
