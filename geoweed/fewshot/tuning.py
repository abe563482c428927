"""Fine-tuning an embedding on source classes: Siamese with a contrastive or triplet loss, or plain."""

from collections.abc import Callable
from typing import Any

import numpy as np

from geoweed import model_file, storage
from geoweed.errors import GeoweedError
from geoweed.fewshot.describe import Describer
from geoweed.fewshot.learn import describer_of
from geoweed.fewshot.photos import labelled_photos, read_photo
from geoweed.settings import check_choice, check_range
lazy from geoweed.fewshot.networks import TUNED_SIZE, Network, torch

LOSSES = ("triplet", "contrastive", "plain")
_MARGIN, _RATE, _CLASSES, _EACH = 1.0, 1e-4, 8, 4
"""The paper's margin, rate and batch of 32."""


def finetune(
    folder: storage.Location,
    out: storage.Location,
    *,
    loss: str = "triplet",
    network: storage.Location = "dinov2",
    epochs: float = 30,
    seed: int = 0,
    overwrite: bool = False,
    progress: Callable[[Any, str, int, int], None] | None = None,
) -> None:
    """Tune a network's last blocks and a head of 128 dimensions. The file that it writes serves as a `network`."""
    check_choice("loss", loss, LOSSES)
    check_range("epochs", epochs, 0.001, 10_000)
    model_file.check_replaceable(out, overwrite)
    if storage.name_of(network).lower().endswith(".gwm"):
        raise GeoweedError("a tuned network cannot be tuned again: start from the plain one, with all the pictures")
    photos, labels, names = labelled_photos(folder)
    rng, name = np.random.default_rng(seed), describer_of("embedding", network).network
    torch.manual_seed(seed)
    net = Network(name, with_head=True).requires_grad_(False)
    classifier = torch.nn.Linear(TUNED_SIZE, len(names)).to(net.device)
    tuned = {key: parameter.requires_grad_() for key, parameter in net.tunable().items()}
    optimiser = torch.optim.Adam([*tuned.values(), *classifier.parameters()], _RATE)
    members = [np.flatnonzero(labels == label) for label in range(len(names))]
    steps = max(round(epochs * len(photos) / (_CLASSES * _EACH)), 1)
    for step in range(steps):
        # Twins share their weights, so one pass over a batch gives all of its pairs and triplets.
        chosen = np.concatenate(
            [rng.choice(members[label], _EACH) for label in np.resize(rng.permutation(len(names)), _CLASSES)]
        )
        points = net(net.batch([np.rot90(read_photo(photos[index]), int(rng.integers(4))) for index in chosen]))
        truth = torch.from_numpy(labels[chosen]).to(net.device)
        optimiser.zero_grad()
        (
            torch.nn.functional.cross_entropy(classifier(points), truth)
            if loss == "plain"
            else siamese_loss(points, truth, loss)
        ).backward()
        optimiser.step()
        if progress:
            progress(None, "tuning", step + 1, steps)
    weights = tuple(parameter.detach().cpu().numpy() for parameter in tuned.values())
    Describer("embedding", name, tuple(tuned), weights).save(out, overwrite)


def siamese_loss(points: Any, truth: Any, loss: str) -> Any:
    unit = torch.nn.functional.normalize(points)
    squared, same = (2 - 2 * unit @ unit.T).clamp(min=1e-9), truth[:, None] == truth
    alike = same & ~torch.eye(len(truth), dtype=torch.bool, device=truth.device)
    if loss == "contrastive":
        return (squared[alike].mean() + ((_MARGIN - squared[~same].sqrt()).relu() ** 2).mean()) / 2
    return (squared[:, :, None] - squared[:, None, :] + _MARGIN).relu()[alike[:, :, None] & ~same[:, None, :]].mean()
