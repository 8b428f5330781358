"""The models that are fitted to a dataset beside the policy."""
