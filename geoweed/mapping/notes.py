"""What a user should know before trusting a map."""

from typing import Any

import numpy as np

from geoweed.imagery.view import View
from geoweed.mapping.tile import is_too_coarse
from geoweed.method.fallow import Fallow
from geoweed.model import Model
from geoweed.products.cells import COUNTABLE_PIXEL_M

_NOTED_CAST, _SOME, _NEARLY_ALL = 0.05, 0.02, 0.9


def on_imagery(view: View, model: Model) -> list[str]:
    """Those that are known before any tile is mapped."""
    grid = view.mosaic.grid
    notes, size = [], f"{100 * grid.pixel_size_m:.3g} cm"
    if grid.pixel_size_m > COUNTABLE_PIXEL_M:
        notes.append(f"Pixels of {size} are too coarse for single plants: there is cover, but no count of plants.")
    gains = np.divide(view.gains, model.levels)
    if (cast := gains.max() / gains.min() - 1) > _NOTED_CAST:
        notes.append(
            f"The ground has another colour than the soil in training, and a cast of {cast:.0%} was taken out. "
            "If it is not bare but evenly overgrown, train on this flight."
        )
    if view.saturation > 1:
        notes.append(
            "Colours are paler than in training, as in haze or from another camera, and were made "
            f"{view.saturation:.1f} times as strong. Check the faint weeds, or train on this flight."
        )
    if is_too_coarse(grid, model):
        notes.append(
            f"The model learnt from pixels of {100 * model.pixel_m:.3g} cm and cannot judge pixels of {size}: "
            "all is doubtful."
        )
    elif view.doubt:
        notes.append(f"{view.doubt}. Small weeds are lost, so all is doubtful: train on this flight.{_bound(view)}")
    return notes


def on_map(view: View, model: Model, areas: dict[str, Any]) -> list[str]:
    """From the summary's areas."""
    doubtful, weed = (areas[name] / (areas["imaged"] or 1) for name in ("doubtful", "weed"))
    bands = f" Check that its bands are {', '.join(view.mosaic.bands)}, in that order."
    if isinstance(model.method, Fallow) and weed > _NEARLY_ALL:
        return [
            f"{weed:.0%} of the image is as green as a plant. If some is bare, its soil is too yellow or green for "
            f"--fallow: train on a few labels.{bands}"
        ]
    if doubtful <= _SOME or view.doubt or is_too_coarse(view.mosaic.grid, model):
        return []
    return [
        f"{doubtful:.0%} of the image is unlike the model's training images (shadow, blur, other plants or a denser "
        f"crop), and is marked doubtful.{_bound(view)}{bands * (doubtful > _NEARLY_ALL)}"
    ]


def _bound(view: View) -> str:
    return "" if view.mosaic.boundary else " If some of the image is not the field, give --boundary."
