"""The Agent with its verbs, how one is built and loaded, and the registry of algorithms."""
