"""Tuned settings for each algorithm, and the ranges that tuning searches."""
