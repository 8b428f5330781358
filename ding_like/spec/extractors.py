"""Feature extractors, which turn observations into the features that a definition's networks read."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ding_like.envs.spaces.observations import Observations
from ding_like.model.encoders import ConvEncoder, feature_size
from ding_like.model.layers import Style, dims
from ding_like.spec.trunks import FrozenTrunk
from ding_like.utils.errors import UsageError

Extractor = Callable[[], nn.Module]  # a factory: each call makes a module with its own trainable weights

_PART_FEATURES = 256


class PretrainedExtractor(nn.Sequential):
    """An image feature extractor: a frozen trunk and then, unless ``without_linear``, a trainable layer."""

    def __init__(self, trunk: FrozenTrunk, shape: Any, features: int, without_linear: bool) -> None:
        if shape[0] not in (1, 3):
            raise UsageError(f"A pretrained trunk needs images with 1 or 3 channels, but these have {shape[0]}.")
        super().__init__(trunk)
        if not without_linear:
            self.extend([nn.Linear(feature_size(trunk, shape), features), nn.ReLU()])


class _DictExtractor(nn.Module):
    """A feature extractor for nested observations, which concatenates the features of their parts."""

    def __init__(self, parts: Mapping[str, nn.Module]) -> None:
        super().__init__()
        self.names = list(parts)
        self.parts = nn.ModuleList(parts.values())

    def forward(self, x: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([part(x[name]) for name, part in zip(self.names, self.parts, strict=True)], 1)


def make_extractor(definition: Any, observations: Observations, *, pretrained: bool) -> Extractor:
    """Check that a definition's ``policy`` suits the observations, and return a factory of their feature extractor."""
    policy, trunk_name = definition.policy, definition.use_custom_feature_extractor
    if observations.is_nested:
        expected = "MultiInputPolicy"
    elif observations.has_images:
        expected = "CnnPolicy"
    else:
        expected = "MlpPolicy"
    if policy != expected and (policy, expected) != ("MlpPolicy", "CnnPolicy"):
        raise UsageError(f"policy {policy!r} does not fit the observations {observations.space}. Use {expected!r}.")
    # In a nested observation, only pixel parts count as images.
    images = {
        leaf.name for leaf in observations.leaves if (leaf.is_pixels if observations.is_nested else leaf.is_image)
    }
    if trunk_name and not images:
        raise UsageError(f"use_custom_feature_extractor needs images, but the observations are {observations.space}.")
    if trunk_name and policy == "MlpPolicy":
        definition.get_logger().warning("With use_custom_feature_extractor, MlpPolicy works as CnnPolicy does.")
    trunk = FrozenTrunk(trunk_name, definition.cfe_weights, pretrained=pretrained) if trunk_name else None

    def make_part(shape: Any, features: int | None) -> nn.Module:
        if isinstance(shape, int):
            return nn.Sequential()
        if trunk:
            return PretrainedExtractor(trunk, shape, features or 128, definition.cfe_without_linear)
        if policy == "MlpPolicy":
            return nn.Flatten()
        return nn.Sequential(ConvEncoder(dims(shape), [32, 64, 64, features or 512], Style()), nn.ReLU())

    shape = observations.model_shape
    if observations.is_nested:
        return lambda: _DictExtractor(
            {name: make_part(each, _PART_FEATURES) if name in images else nn.Flatten() for name, each in shape.items()}
        )
    return functools.partial(make_part, shape, None)
