"""Transitions: in batches, in replay, and in datasets."""

from ding_like.data.dataset import Dataset
from ding_like.data.loading import load_dataset

__all__ = ["Dataset", "load_dataset"]
