"""Training: the runner, the loops that it repeats, callbacks and signals."""
