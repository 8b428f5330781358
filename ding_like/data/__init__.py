"""Transitions: in batches, in replay, and in dataset files."""

from ding_like.data.dataset import Dataset, load_dataset

__all__ = ["Dataset", "load_dataset"]
