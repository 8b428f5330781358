"""Replay buffers: uniform, n-step and prioritised."""
