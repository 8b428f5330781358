"""Faithful copies of an env: making them, checking them, and what they must and must not share."""
