"""Turns a function of tensors, backward pass and optimiser step included, into one native program or CUDA graph.

``tracing`` records the function's operations, ``lowering`` rewrites them as loops and matrix products, ``schedule``
fuses the loops and shares memory, ``source`` writes them as C++, ``toolchain`` builds that, and ``program`` runs it.
``captured`` is the entry point. Nothing here knows about reinforcement learning.
"""
