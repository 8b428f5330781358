"""Containers for transitions: rollouts and minibatches, replay buffers, and offline datasets."""

from ding_like.data.batch import Batch, Rollout
from ding_like.data.datasets.dataset import Dataset
from ding_like.data.datasets.loading import load_dataset

__all__ = ["Batch", "Dataset", "Rollout", "load_dataset"]
