"""Training and evaluating species models on a folder of pictures."""

import os
from typing import Any

import numpy as np
from scipy import stats

from geoweed import model_file, storage
from geoweed.classes import implied_role
from geoweed.errors import GeoweedError, warn
from geoweed.fewshot.describe import FEATURES, Describer
from geoweed.fewshot.photos import labelled_photos
from geoweed.fewshot.species_model import SpeciesModel
from geoweed.jit import Array
from geoweed.settings import check_choice, check_range

MOST_EXAMPLES = 20_000


def describer_of(features: str, network: storage.Location) -> Describer:
    check_choice("features", features, FEATURES)
    if features == "texture":
        return Describer(features)
    if os.fspath(network).lower().endswith(".gwm"):
        return model_file.load(network, Describer, ())
    return Describer(features, os.path.abspath(network) if os.path.isdir(network) else os.fspath(network))


def train_species(
    folder: storage.Location,
    *,
    features: str = "embedding",
    network: storage.Location = "dinov2",
    stepwise: bool = False,
) -> SpeciesModel:
    """Learn from a folder with a subfolder of pictures for each species.

    Args:
        features: `embedding`, which needs the extra `fewshot`, or `texture`.
        network: `dinov2`, `inception`, a local folder that transformers can load, or a file from `finetune`.
        stepwise: Keep only the features that stepwise discriminant analysis selects.
    """
    describer, (photos, labels, names) = describer_of(features, network), labelled_photos(folder)
    if len(photos) > MOST_EXAMPLES:
        raise GeoweedError(
            f"{folder} has {len(photos):,} pictures, over the limit of {MOST_EXAMPLES:,}: a hundred of each class "
            "are plenty"
        )
    if spared := [name for name in names if implied_role(name) in ("soil", "crop")]:
        warn(f"`map --species` never changes what is weed: plants named {spared[0]} stay weeds, with no species.")
    return SpeciesModel.fit(describer, describer.describe(photos), labels, names, stepwise)


def evaluate_species(
    folder: storage.Location,
    *,
    shots: int = 5,
    draws: int = 20,
    seed: int = 0,
    features: str = "embedding",
    network: storage.Location = "dinov2",
    stepwise: bool = False,
) -> dict[str, Any]:
    """Accuracy in percent from `shots` pictures of each class, on all the others, with its 95% interval over draws."""
    describer, (photos, labels, names) = describer_of(features, network), labelled_photos(folder)
    check_range("draws", draws, 2, 10_000)
    check_range("shots", shots, 1, MOST_EXAMPLES)
    check_range("seed", seed, 0, 2**32)
    counts = np.bincount(labels)
    if shots >= counts.min():
        raise GeoweedError(
            f"{shots} shots must leave a picture of each class to test on, but {names[counts.argmin()]} has only "
            f"{counts.min()}"
        )
    return accuracy_over_draws(describer, describer.describe(photos), labels, names, shots, draws, seed, stepwise)


def accuracy_over_draws(
    describer: Describer,
    values: Array,
    labels: Array,
    names: tuple[str, ...],
    shots: int,
    draws: int = 20,
    seed: int = 0,
    stepwise: bool = False,
) -> dict[str, Any]:
    rng, scores = np.random.default_rng(seed), []
    for _ in range(draws):
        shown = np.zeros(len(labels), bool)
        for label in range(len(names)):
            shown[rng.choice(np.flatnonzero(labels == label), shots, replace=False)] = True
        model = SpeciesModel.fit(describer, values[shown], labels[shown], names, stepwise)
        scores.append(100 * np.mean(model.score(values[~shown])[0].argmax(axis=1) == labels[~shown]))
    mean, margin = float(np.mean(scores)), float(stats.t.ppf(0.975, draws - 1) * stats.sem(scores))
    interval = [round(max(mean - margin, 0), 1), round(min(mean + margin, 100), 1)]
    return {
        "accuracy": round(mean, 1),
        "interval": interval,
        "shots": shots,
        "draws": draws,
        "features": describer.features,
        "classes": list(names),
    }
