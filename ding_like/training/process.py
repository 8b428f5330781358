"""Process-wide settings that a verb needs, and that the caller gets back afterwards."""

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch

from ding_like.policy.trainable import Trainable
from ding_like.training.seeds import seed_process


def borrowed(policy: Trainable, seed: int) -> AbstractContextManager[None]:
    return borrowed_for(policy.device, policy.is_large, seed)


@contextmanager
def borrowed_for(device: torch.device, is_large: bool, seed: int) -> Iterator[None]:
    """Seeded global generators, gradients on, and one thread unless the network is large enough to use more."""
    threads, python_state, numpy_state = torch.get_num_threads(), random.getstate(), np.random.get_state()
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
        try:
            seed_process(seed)
            if not is_large:
                torch.set_num_threads(1)
            yield
        finally:
            torch.set_num_threads(threads)
            random.setstate(python_state)
            np.random.set_state(numpy_state)
