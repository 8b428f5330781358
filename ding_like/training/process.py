"""Process-wide settings that a verb needs, and that the caller gets back afterwards."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from ding_like.policy.base import Policy
from ding_like.training.seeds import seed_process


@contextmanager
def borrowed(policy: Policy, seed: int) -> Iterator[None]:
    """Seeded global generators, gradients on, and one thread unless the network is large enough to use more."""
    threads, python_state, numpy_state = torch.get_num_threads(), random.getstate(), np.random.get_state()
    with torch.random.fork_rng([policy.device] if policy.device.type == "cuda" else []), torch.enable_grad():
        try:
            seed_process(seed)
            if not policy.is_large:
                torch.set_num_threads(1)
            yield
        finally:
            torch.set_num_threads(threads)
            random.setstate(python_state)
            np.random.set_state(numpy_state)
