"""Utilities for every layer: argument checks, files, logging, errors, optional packages, seeding and Ray."""
