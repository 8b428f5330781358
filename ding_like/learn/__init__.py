"""Gradient steps: the learner, the optimiser and target networks."""
