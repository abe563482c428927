"""Pictures as rows of numbers: by an embedding or by texture."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from geoweed.features.photo import photo_features
from geoweed.fewshot.photos import Photo, read_photo
from geoweed.jit import Array
from geoweed.model_file import Stored

FEATURES = ("embedding", "texture")
_BATCH = 16
_DISTANCES = {"distances": (1, 4), "shape_distances": (2, 6, 16), "depth_distances": (1,)}
_loading, _loaded = threading.Lock(), dict[str, Any]()


@dataclass(frozen=True, eq=False)
class Describer(Stored):
    features: str
    network: str = ""
    tuned_names: tuple[str, ...] = ()
    tuned_weights: tuple[Array, ...] = ()
    """What fine-tuning changed in the network, and its head."""

    def describe(self, photos: Sequence[Photo]) -> Array:
        """(photos, features) float32."""
        if self.features == "texture":
            values = np.array([photo_features(read_photo(photo), 64, **_DISTANCES) for photo in photos], np.float32)
            # These features span decades, and their roots are far closer to normal.
            return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))
        network = self._network()
        batches = (photos[start : start + _BATCH] for start in range(0, len(photos), _BATCH))
        return np.vstack([network.embed([read_photo(photo) for photo in batch]) for batch in batches])

    def _network(self) -> Any:
        """Loaded once in a process."""
        from geoweed.fewshot.networks import Network, torch

        key = f"{self.network} {hash(tuple(weights.tobytes() for weights in self.tuned_weights))}"
        with _loading:
            if key not in _loaded:
                network = Network(self.network, with_head=bool(self.tuned_names))
                network.load_state_dict(
                    dict(zip(self.tuned_names, map(torch.tensor, self.tuned_weights), strict=True)), strict=False
                )
                _loaded.clear()
                _loaded[key] = network
            return _loaded[key]

    def check(self) -> bool:
        return self.features in FEATURES and len(self.tuned_names) == len(self.tuned_weights)
