"""Collecting, evaluating, the training loops, and everything that a run writes."""
