"""Transitions: in batches, in replay, and in datasets."""

from ding_like.data.datasets.dataset import Dataset
from ding_like.data.datasets.loading import load_dataset

__all__ = ["Dataset", "load_dataset"]
