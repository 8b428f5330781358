"""Conversion of a dataset to rollouts and tensors, the forms in which policies learn from it."""

from collections.abc import Iterator

import numpy as np
import torch

from ding_like.data.batch import Batch, Rollout
from ding_like.data.datasets.columns import take
from ding_like.data.datasets.dataset import Dataset
from ding_like.data.replay.ring import RingBuffer
from ding_like.envs.spaces.actions import Actions
from ding_like.envs.spaces.observations import Observations

_CHUNK_BYTES = 2**24


def rollouts(dataset: Dataset, observations: Observations, actions: Actions) -> Iterator[Rollout]:
    """The dataset in consecutive chunks, as rollouts of a single env. It must have been ``fitted`` to these spaces."""
    size = 1 + _CHUNK_BYTES // max(observations.stored_bytes, 256)
    for start in range(0, len(dataset), size):
        part = take(dataset, slice(start, start + size))
        obs, next_obs = part.obs, part.next_obs
        if observations.is_packed:
            obs = observations.rows(obs, part.action_mask)
            next_obs = observations.rows(next_obs, part.next_action_mask)
        columns = (obs, actions.from_env(part.action), part.reward, next_obs, part.terminated, part.truncated)
        yield Rollout(*columns).map(lambda column: column[:, None])


def shared_columns(dataset: Dataset, observations: Observations, device: torch.device) -> dict[str, torch.Tensor]:
    """The observations that are in their stored form already, as tensors on the dataset's own memory."""
    if observations.is_packed or device.type != "cpu":
        return {}
    shape = (len(dataset), *observations.shape)
    arrays = {name: dataset[name] for name in ("obs", "next_obs")}
    return {
        name: torch.from_numpy(array)
        for name, array in arrays.items()
        if array.dtype in (np.float32, np.uint8) and array.shape == shape and array.flags.carray
    }


def as_tensors(dataset: Dataset, observations: Observations, actions: Actions, device: torch.device) -> Batch:
    """A tensor for each column, with a row for each transition."""
    ring = RingBuffer(len(dataset), device)
    ring.share(shared_columns(dataset, observations, device))
    for rollout in rollouts(dataset, observations, actions):
        ring.append({name: column[:, 0] for name, column in rollout.columns().items()})
    return ring.columns
