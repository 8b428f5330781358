"""The Trainer, which has D2C's API, and those that it works with."""
