"""Tells grids of small codes, such as MiniGrid's, from pixels. Their spaces often look the same."""

from collections.abc import Iterable

import numpy as np

from ding_like.config.common import ImageInput
from ding_like.envs.spaces.observations import LARGEST_CODE, Leaf, Observations

_LARGEST_GRID_SIDE = 64
_LARGEST_FLAT_SIDE = 12


def may_be_grids(observations: Observations) -> bool:
    """Whether the spaces leave it open, so that observations must be looked at."""
    images = _images(observations)
    return bool(images) and _longest_side(images) <= _LARGEST_GRID_SIDE and any(map(_may_exceed_one, images))


def guess_image_input(observations: Observations, played: Iterable[np.ndarray]) -> ImageInput:
    """``cfg.env.image_input`` for an env whose stored observations are ``played``. They are read only as needed."""
    images = _images(observations)
    largest = 0.0
    for rows in played:
        parts = zip(observations.leaves, observations.split(rows), strict=True)
        values = np.concatenate([part.ravel() for leaf, part in parts if leaf.is_image], dtype=float)
        largest = max(largest, np.abs(values).max())
        if largest > LARGEST_CODE or (values % 1).any():
            return "pixels"
    if not largest:
        return "pixels"
    if largest > 1 and _longest_side(images) <= _LARGEST_FLAT_SIDE:
        return "flat"
    return "raw" if any(leaf.is_pixels for leaf in images) else "pixels"  # others are not divided anyway


def _images(observations: Observations) -> list[Leaf]:
    return [leaf for leaf in observations.leaves if leaf.is_image]


def _longest_side(images: list[Leaf]) -> int:
    return max(int(np.max(np.array(leaf.model_shape)[1:])) for leaf in images)


def _may_exceed_one(leaf: Leaf) -> bool:
    return leaf.is_box and bool(leaf.space.high.max() > 1)
