"""Tracing compiler: turns a function of tensors into one native program or CUDA graph.

The function may include a backward pass and an optimiser step. Nothing here knows about reinforcement learning.

``captured`` is the entry point. ``tracing`` records the function's operations, ``lowering`` rewrites them as the loops
and matrix multiplications of ``steps``, ``schedule`` fuses the loops and reuses memory, ``codegen`` writes them as C++,
``toolchain`` builds that, and ``program`` runs it. ``guards`` watches the Python state that the trace assumed, and
``comparison`` checks the results against torch.

``lowering`` has its rules for images in ``convolution`` and ``pooling``, and all rules build on ``emitter``. Each
``.cpp`` file is a routine that is built once, after ``matrices.h``, and that every program may call.
"""
