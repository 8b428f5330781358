"""Env wrappers: Atari preprocessing, frame stacking, and compatibility with users' envs."""
