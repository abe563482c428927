"""Vegetation indices: what is green, by the bands' names alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geoweed.jit import Array


class Index(NamedTuple):
    by_band: dict[str, float]
    contrast: float
    """Of a leaf's edge with the soil."""
    greenest_soil: float
    plain_soil: float
    """The most that bare soil usually has."""

    def direction(self, bands: Sequence[str], levels: Sequence[float]) -> Array:
        """For the bands' `shares`, where each band was scaled in proportion to its level."""
        return np.array([self.by_band.get(band, 0) for band in bands]) * max(levels) / np.array(levels)


_INDICES = (
    Index({"nir": 1.0, "red": -1.0}, 0.22, 0.55, 0.3),
    Index({"green": 1.0, "red": -0.7, "blue": -0.3}, 0.088, 0.04, 0.02),
)


def index_for(bands: Sequence[str]) -> Index | None:
    return next((index for index in _INDICES if set(index.by_band) <= set(bands)), None)
