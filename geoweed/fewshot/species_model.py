"""An SVM on the features of a few pictures of each species."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geoweed import model_file, storage
from geoweed.classify.kernels import mixed_kernel, one_against_rest, squared_distances
from geoweed.errors import GeoweedError
from geoweed.fewshot.describe import Describer
from geoweed.fewshot.photos import Photo, is_photo
from geoweed.jit import Array
lazy from geoweed.classify.estimators import MixedKernelSVC, StepwiseDiscriminant

_COST, _UNLIKE, _COPY = 10.0, 1.5, 0.05
_ENOUGH_TEXTURES = 8
"""Fewer pictures do not show how much each feature varies, and most new ones would be left unnamed."""


@dataclass(frozen=True, eq=False)
class SpeciesModel(model_file.Stored):
    """What `geoweed.train_species` returns."""

    describer: Describer
    names: tuple[str, ...]
    mean: Array
    scale: Array
    examples: Array
    dual: Array
    rbf_weight: float
    degree: int
    furthest: float
    """A picture whose squared distance from every example is over this is left unnamed."""

    @classmethod
    def fit(
        cls, describer: Describer, features: Array, labels: Array, names: tuple[str, ...], stepwise: bool = False
    ) -> SpeciesModel:
        """Embeddings get a linear SVM, and texture the mixed kernel of Wang & Lü (2014)."""
        mean, is_texture = features.mean(axis=0), describer.features == "texture"
        spread = features.std(axis=0) if is_texture else np.full_like(mean, features.std(axis=0).mean())
        scale = np.where(spread > 1e-9, 1 / spread.clip(1e-9), 0)
        if stepwise:
            scale *= StepwiseDiscriminant().fit(features, labels).get_support()
        examples = ((features - mean) * scale)[:, scale > 0]
        weight, degree = (MixedKernelSVC().fit(examples, labels).weight_, 2) if is_texture else (0.0, 1)
        dual = one_against_rest(mixed_kernel(examples, examples, weight, degree), labels, len(names), _COST)
        furthest = _furthest(examples, _ENOUGH_TEXTURES if is_texture else 2)
        return cls(describer, names, mean, scale, examples, dual, weight, degree, furthest)

    def score(self, features: Array) -> tuple[Array, Array]:
        """(pictures, species) decision values, and which pictures are like some example."""
        # Texture's last features, those of depth, are unknown to a model of format 1.
        points = ((features[:, : len(self.mean)] - self.mean) * self.scale)[:, self.scale > 0]
        scores = (
            mixed_kernel(points, self.examples, self.rbf_weight, self.degree) @ self.dual[:, :-1].T + self.dual[:, -1]
        )
        return scores, squared_distances(points, self.examples).min(axis=1) <= self.furthest

    def predict(self, photos: Sequence[Photo]) -> list[str | None]:
        """A name for each file or RGB array, or None where it is unlike every example."""
        if is_photo(photos):
            raise GeoweedError("predict takes a list of pictures: for one, write predict([picture])")
        if not len(photos):
            return []
        scores, known = self.score(self.describer.describe(photos))
        return [
            self.names[best] if is_known else None for best, is_known in zip(scores.argmax(axis=1), known, strict=True)
        ]

    def check(self) -> bool:
        fitting = (
            self.dual.shape == (len(self.names), len(self.examples) + 1)
            and self.examples.shape[1] == (self.scale > 0).sum()
        )
        return self.describer.check() and bool(fitting)


def _furthest(examples: Array, enough: int) -> float:
    """From how far each example is from its nearest. Copies of a picture say nothing of that."""
    distances = squared_distances(examples, examples)
    is_copy = distances <= _COPY * np.median(distances)
    if np.count_nonzero(~np.triu(is_copy, 1).any(axis=0)) < enough:
        return float(np.finfo(np.float32).max)
    return float(_UNLIKE * np.percentile(np.where(is_copy, distances.max(), distances).min(axis=1), 95))


def load_species_model(location: storage.Location | SpeciesModel) -> SpeciesModel:
    """Read a file that `geoweed chips train` wrote."""
    return location if isinstance(location, SpeciesModel) else model_file.load(location, SpeciesModel, (Describer,))
