"""The base classes of policies. They construct and act; each algorithm's file has its update."""
