"""A trained model: its classes, the imagery that it expects, and its method."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from geoweed import model_file, storage
from geoweed.classes import ROLES, ClassInfo
from geoweed.classify.svm import Svm
from geoweed.features.colour import Palette
from geoweed.imagery.mosaic import Mosaic
from geoweed.imagery.view import View, normalise
from geoweed.jit import Array
from geoweed.method import focus, refine
from geoweed.method.balance import COARSEST_PIXEL_M, Contrast, Windows, correction, survey
from geoweed.method.doubt import Familiar
from geoweed.method.fallow import Fallow
from geoweed.method.patch import PatchMethod
from geoweed.method.pipeline import Pipeline
from geoweed.method.prediction import Method
from geoweed.method.vegetation import Gate


@dataclass(frozen=True, eq=False)
class Model(model_file.Stored):
    """What `geoweed.train` returns, and `geoweed.map` takes."""

    classes: tuple[ClassInfo, ...]
    """In the order of their roles. The first is the bare ground."""
    bands: tuple[str, ...]
    levels: tuple[float, ...] = field(repr=False)
    """Where a mosaic's typical brightness is put in each band, out of 255."""
    pixel_m: float
    method: Method = field(repr=False)
    accuracy: dict[str, Any] | None = field(default=None, repr=False)
    """Scores on labels that a second fit did not see."""
    contrast: Contrast | None = field(default=None, repr=False)
    """That of the training images, where soil and wide leaves showed. Formats 1 and 2 have none."""

    def view(self, mosaic: Mosaic, exposure: float) -> View:
        return View(mosaic, self.bands, tuple(level / exposure for level in self.levels), self.pixel_m)

    def balanced_view(self, mosaic: Mosaic) -> View:
        """A view of a mosaic to map, with its exposure, any colour cast and any fading undone."""
        samples = mosaic.samples(self.bands)
        view = self.view(mosaic, mosaic.exposure(samples))
        if not isinstance(self.method, Pipeline) or mosaic.grid.pixel_size_m > COARSEST_PIXEL_M:
            return view
        gains, saturation, soil, doubt = correction(self.method.palette, self.contrast, _normalised(samples, view))
        return replace(view, gains=tuple((gains * view.gains).tolist()), saturation=saturation, soil=soil, doubt=doubt)

    def with_contrast_of(self, views: Sequence[View], labelled: Windows) -> Model:
        """The `labelled` windows show the field alone where a mosaic has trees round it."""
        if not isinstance(self.method, Pipeline):
            return self
        whole = (_normalised(view.mosaic.samples(self.bands), view) for view in views)
        surveys = [survey(self.method.palette, windows) for windows in chain([labelled], whole)]
        return replace(self, contrast=Contrast.widest([seen.contrast for seen in surveys if seen and seen.contrast]))

    def check(self) -> bool:
        roles = [ROLES.index(entry.role) for entry in self.classes]
        return (
            roles == sorted(roles)
            and len(self.levels) == len(self.bands)
            and self.pixel_m > 0
            and (not self.contrast or len(self.contrast.light) == len(self.bands))
            and self.method.check(len(self.bands), len(self.classes))
        )


def _normalised(samples: Sequence[tuple[Array, Array]], view: View) -> Windows:
    return [(normalise(values, view.gains), valid) for values, valid in samples]


def load_model(location: storage.Location | Model) -> Model:
    """Read a model file from a path or URL."""
    parts = ClassInfo, Pipeline, Palette, Gate, Svm, Familiar, Contrast, Fallow, PatchMethod
    return location if isinstance(location, Model) else model_file.load(location, Model, parts, _upgraded)


def _upgraded(model: Model, version: int) -> Model:
    if not isinstance(method := model.method, Pipeline):
        return model
    if version < 2:
        classes = len(model.classes)
        refinement = method.refinement.widened(refine.feature_count(classes), refine.format_1_features(classes))
        method = replace(method, refinement=refinement)
    if version < 4:
        # Their measure counted noise as detail, so it does not tell whether they learnt from soft images.
        least = min(5 * method.familiar.least_sharpness, focus.VERY_SOFT)
        method = replace(method, familiar=replace(method.familiar, least_sharpness=least))
    return replace(model, method=method)
