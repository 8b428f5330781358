"""Offline datasets: reading, checking and writing them."""
