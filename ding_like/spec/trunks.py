"""Pretrained image networks from timm, frozen."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.extras import require_extra

_TIMM_NAMES = {"resnet18": "resnet18.a1_in1k", "mobilenet_v2": "mobilenetv2_100.ra_in1k"}
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_CACHE_SIZE = 8


class FrozenTrunk(nn.Module):
    """A frozen, pretrained backbone: from images [B, 1 or 3, H, W] in [0, 1] to their last feature map, flattened.

    It never changes, so actor, critics and targets share one instance, and it caches the features of recent inputs.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, weights: str | None = None, *, pretrained: bool = True) -> None:
        super().__init__()
        self.network = _network(name, weights, pretrained).requires_grad_(False)
        for buffer, values in (("mean", _IMAGENET_MEAN), ("std", _IMAGENET_STD)):
            self.register_buffer(buffer, torch.tensor(values).view(3, 1, 1), persistent=False)
        self._cache: list[tuple[Tensor, int, Tensor]] = []  # input, its version and its features; newest first
        self.eval()

    def train(self, _mode: bool = True, /) -> Self:  # type: ignore[override]
        return super().train(False)

    def __deepcopy__(self, _memo: Any) -> Self:
        return self

    def forward(self, images: Tensor) -> Tensor:
        if torch.compiler.is_exporting() or images.is_inference() or torch.is_inference_mode_enabled():
            return self._features(images)
        for cached_images, version, features in self._cache:
            if cached_images is images and version == images._version:  # noqa: SLF001
                return features
        version = images._version  # noqa: SLF001
        features = self._features(images)
        self._cache = [(images, version, features), *self._cache][:_CACHE_SIZE]
        return features

    @torch.no_grad()
    def _features(self, images: Tensor) -> Tensor:
        return self.network.forward_features((images - self.mean) / self.std).flatten(1)


def _network(name: str, weights: str | None, pretrained: bool) -> Any:
    timm = require_extra("timm", "vision", name)
    from_hub = pretrained and weights is None
    timm_name = _TIMM_NAMES[name]
    try:
        network = timm.create_model(timm_name, pretrained=from_hub, num_classes=0)
    except Exception as error:
        raise RunError(
            f"The weights of {name} cannot be had from timm/{timm_name} on the Hugging Face hub ({error}). "
            "Give a file that holds them as cfe_weights."
        ) from error
    if pretrained and weights is not None:
        path = Path(weights).expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"cfe_weights: there is no file at {path}.")
        try:
            stored = timm.models.load_state_dict(str(path), weights_only=True)
            network.load_state_dict({key: stored[key] for key in network.state_dict() if key in stored})
        except Exception as error:
            reason = str(error)[:300]
            raise UsageError(
                f"cfe_weights: {path} does not hold the weights of timm's {timm_name} ({reason})."
            ) from error
    return network
