"""The sizes of the pipeline's SVMs, and how each kind of fit treats them."""

from dataclasses import replace
from typing import NamedTuple

from geoweed.classify.fit import Recipe


class Recipes(NamedTuple):
    plants: Recipe
    first_pass: Recipe
    second_pass: Recipe
    refinement: Recipe
    plain_greenness: bool = False
    """Take greenness from the mean colours of plants and soil, in place of an SVM between them."""
    copies_px: float = 60e6
    """How much ground the altered copies of the scenes may cover."""


THOROUGH = Recipes(
    plants=Recipe(dimensions=8, landmarks=24, steps=4000, noise=0.02, whiten=True, batch=512),
    first_pass=Recipe(dimensions=22, landmarks=64, steps=3000, noise=0.1, decay=0.05),
    second_pass=Recipe(dimensions=6, landmarks=16, steps=600, noise=0.1, decay=0.05),
    refinement=Recipe(dimensions=8, landmarks=24, steps=3000, noise=0.05, whiten=True, batch=512),
)

_WARY_NOISE = (0.3, 1.2, 0.3, 1.0)
_LEAST_STEPS = 180


def wary(caution: float, effort: float) -> Recipes:
    """For few labels. A close fit learns those very plants by heart, and takes the others for soil.

    `caution` is 1 for a handful of plants alone, and `effort` scales the number of steps.
    """
    plants, first_pass, second_pass, refinement = (
        replace(
            recipe,
            steps=max(round(effort * recipe.steps), _LEAST_STEPS),
            noise=max(caution * noise, recipe.noise),
            whiten=False,
        )
        for recipe, noise in zip(THOROUGH[:4], _WARY_NOISE, strict=True)
    )
    return Recipes(plants, first_pass, second_pass, refinement, plain_greenness=True, copies_px=20e6)
