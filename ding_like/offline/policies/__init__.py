"""The offline algorithms. Beyond what any policy has, each says how its actor would imitate the data."""
