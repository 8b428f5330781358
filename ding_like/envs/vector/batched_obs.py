"""From a vector env's observations to their stored form, all envs at once: checks, frame stacks, masks and packing."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs.results import wrong_observation
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.masks import MASK
from ding_like.envs.spaces.observations import Leaf
from ding_like.envs.spaces.text import without_text
from ding_like.envs.spaces.tree import leaves, put_together, value_at
from ding_like.envs.vector.batched_infos import part_of
from ding_like.utils.arrays import Array, copy_of, is_tensor, like, namespace, to_numpy, where_rows, zeros
from ding_like.utils.errors import UsageError

Leaves = list[Array]  # an array for each leaf of the observation space, with a row for each env


class BatchedObservations:
    """Converter for the observations of ``size`` envs, each of whose frames is in ``frame_space``."""

    def __init__(self, frame_space: gym.Space, env_spaces: EnvSpaces, size: int) -> None:
        self._leaves = [Leaf(path, leaf, frames=1) for path, leaf in leaves(without_text(frame_space))]
        self._observations = env_spaces.observations
        self._masks = env_spaces.masks
        self._frames = env_spaces.frames
        self._size = size

    def read(self, obs: Any, method: str) -> Leaves:
        """Copies of the frames that the env's ``method`` gave, since it may fill its arrays again."""
        if isinstance(obs, np.ndarray) and self._leaves[0].path:  # EnvPool gives a Tuple of numbers as one array
            obs = obs.swapaxes(0, 1)
        try:
            return [self._read_leaf(leaf, value_at(obs, leaf.path), method) for leaf in self._leaves]
        except UsageError as error:
            raise wrong_observation(method, error) from None

    def _read_leaf(self, leaf: Leaf, value: Any, method: str) -> Array:
        if is_tensor(value) and method == "reset":  # checking the values waits for the device, so it is done only here
            leaf.check_categories(self._read_leaf(leaf, to_numpy(value), method))
        array = like(value, value, leaf.dtype) if is_tensor(value) else leaf.cast(value)
        shape = (self._size, *leaf.shape)
        if array.shape != shape and not math.prod(array.shape) == math.prod(shape) == self._size:
            raise UsageError(f"Expected a batch of shape {shape} as the {leaf.title}, but got {tuple(array.shape)}.")
        return copy_of(array).reshape(shape)

    def with_finals(self, frames: Leaves, finals: Any, ended: Array) -> Leaves:
        """``frames``, but with the last observations of the episodes that have ended."""
        if not is_one_by_one(finals):
            return chosen(ended, self.read(finals, "step"), frames)
        frames = [copy_of(frame) for frame in frames]
        for index in to_numpy(ended).nonzero()[0].tolist():
            for frame, leaf in zip(frames, self._leaves, strict=True):
                frame[index] = like(frame, leaf.checked(finals[index]))
        return frames

    # Frame stacks. Without stacking, a stack is just the frame.

    def first_stacks(self, frames: Leaves) -> Leaves:
        return frames if self._frames == 1 else [namespace(x).stack([x] * self._frames, 1) for x in frames]

    def pushed(self, stacks: Leaves, frames: Leaves, *, over_newest: bool = False) -> Leaves:
        if self._frames == 1:
            return frames
        kept = slice(-1) if over_newest else slice(1, None)
        pairs = zip(stacks, frames, strict=True)
        return [namespace(stack).concatenate([stack[:, kept], frame[:, None]], 1) for stack, frame in pairs]

    # The stored form.

    def stored(self, stacks: Leaves, masks: Array | None = None) -> Array:
        observations = self._observations
        if not observations.is_packed:
            return stacks[0]
        if not is_tensor(stacks[0]):
            return observations.rows(put_together(observations.space, stacks), masks)
        rows = zeros(stacks[0], (self._size, *observations.shape), np.uint8)
        for span, part in zip(observations.spans, stacks if masks is None else [*stacks, masks], strict=False):
            rows[:, span] = part.reshape(self._size, -1).contiguous().view(rows.dtype)
        return rows

    def masks(self, obs: Any, info: Mapping[str, Any], ended: Array) -> Array | None:
        """Which options each env allows, from ``obs`` or else from ``info``. An ended env may allow none."""
        masks = self._masks
        if masks is None:
            return None
        source = obs if isinstance(obs, Mapping) and MASK in obs else info
        given: Any = source.get(MASK)
        is_batch = is_tensor(given) or (isinstance(given, np.ndarray) and given.dtype != object)
        if is_batch and math.prod(given.shape) == self._size * masks.size:
            flat = like(ended, given).reshape(self._size, -1) != 0
            if is_tensor(flat):
                return flat | ~flat.any(1, keepdim=True)
            if masks.allow_something(flat):
                return flat
        entries = {key: source[key] for key in (MASK, f"_{MASK}") if key in source}
        rows = [
            masks.read(None, part_of(entries, index, self._size).get(MASK), ended=has_ended)
            for index, has_ended in enumerate(ended.tolist())
        ]
        return like(ended, np.stack(rows))


def is_one_by_one(finals: Any) -> bool:
    """Whether final observations come as Gymnasium's own envs give them: an object, or None, for each env."""
    return isinstance(finals, list) or (isinstance(finals, np.ndarray) and finals.dtype == object)


def chosen(rows: Array, first: Leaves, second: Leaves) -> Leaves:
    """Those ``rows`` of ``first``, and the others of ``second``."""
    return [where_rows(rows, a, b) for a, b in zip(first, second, strict=True)]
