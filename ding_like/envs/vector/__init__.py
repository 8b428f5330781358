"""Vectorised envs: many envs stepped together, in this process or in subprocesses."""
