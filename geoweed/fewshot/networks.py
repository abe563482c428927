"""Pretrained networks that turn a picture into an embedding. Only this module and `tuning` need torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from geoweed.errors import GeoweedError
from geoweed.jit import Array

try:
    import torch
    import transformers
except ImportError:
    raise GeoweedError(
        'embeddings need torch and transformers: in a clone of geoweed, run pip install ".[fewshot]"'
    ) from None

__all__ = ["TUNED_SIZE", "Network", "torch"]

_HUB_NAMES = {"dinov2": "facebook/dinov2-small", "inception": "timm/inception_v3.tv_in1k"}
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TUNED_BLOCKS = 2
TUNED_SIZE = 128


class Network(torch.nn.Module):
    """`name` is `dinov2`, `inception`, or a folder or hub name that transformers can load."""

    def __init__(self, name: str, with_head: bool = False) -> None:
        super().__init__()
        self.is_inception = name == "inception"
        self.side = 299 if self.is_inception else 224
        try:
            self.body = _inception() if self.is_inception else _transformer(_HUB_NAMES.get(name, name))
        except (OSError, ValueError) as error:
            raise GeoweedError(f"cannot load the network {name}: {str(error).splitlines()[0]}") from None
        self.head: Any = None
        self.to("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu").eval()
        if with_head:
            with torch.no_grad():
                width = self(self.batch([np.zeros((8, 8, 3), np.uint8)])).shape[1]
            self.head = torch.nn.Linear(width, TUNED_SIZE).to(self.device)

    @property
    def device(self) -> Any:
        return next(self.body.parameters()).device

    def batch(self, pictures: Sequence[Array]) -> Any:
        sized = np.stack(
            [
                np.asarray(Image.fromarray(picture).resize((self.side,) * 2, Image.Resampling.BICUBIC))
                for picture in pictures
            ]
        )
        return (
            torch.from_numpy(((sized / 255 - _MEAN) / _SPREAD).astype(np.float32)).permute(0, 3, 1, 2).to(self.device)
        )

    def forward(self, pixels: Any) -> Any:
        features = self.body(pixels) if self.is_inception else self._pooled(pixels)
        return features if self.head is None else self.head(features)

    def _pooled(self, pixels: Any) -> Any:
        layers = self.body(pixel_values=pixels, output_hidden_states=True).hidden_states
        if layers[-1].ndim == 4:
            return layers[-1].mean(dim=(2, 3))
        # Earlier layers keep the fine texture of a leaf, and the maximum keeps a small plant on much soil.
        tokens = [getattr(self.body, "layernorm", torch.nn.Identity())(layer) for layer in layers[::-2][:3]]
        parts = [part for layer in tokens for part in (layer[:, 0], layer[:, 1:].mean(dim=1))]
        return torch.cat([*parts, tokens[0][:, 1:].amax(dim=1)], dim=1)

    def tunable(self) -> dict[str, Any]:
        """The last blocks and the head. The paper tunes Inception's last 50 layers, which are about two blocks."""
        stacks = [module for module in self.body.modules() if isinstance(module, torch.nn.ModuleList)]
        blocks = (
            [self.body.Mixed_7b, self.body.Mixed_7c]
            if self.is_inception
            else list(max(stacks, key=len, default=[self.body]))
        )
        chosen = {id(parameter) for block in (*blocks[-_TUNED_BLOCKS:], self.head) for parameter in block.parameters()}
        return {name: parameter for name, parameter in self.named_parameters() if id(parameter) in chosen}

    def embed(self, pictures: Sequence[Array]) -> Array:
        with torch.inference_mode():
            return np.asarray(self(self.batch(pictures)).float().cpu().numpy())


def _transformer(name: str) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Other weight files are pickles.
    return transformers.AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False)


def _inception() -> Any:
    try:
        import huggingface_hub
        import safetensors.torch
        import timm
    except ImportError, RuntimeError:
        raise GeoweedError(
            'Inception needs timm and torchvision: in a clone of geoweed, run pip install ".[inception]"'
        ) from None
    body = timm.create_model("inception_v3", pretrained=False)
    weights = huggingface_hub.hf_hub_download(_HUB_NAMES["inception"], "model.safetensors")
    body.load_state_dict(
        {
            name: value
            for name, value in safetensors.torch.load_file(weights).items()
            if not name.startswith("AuxLogits")
        }
    )
    body.reset_classifier(0)
    return body
