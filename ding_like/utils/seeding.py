"""Independent random streams from one seed."""

import json
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
import torch


class Stream(IntEnum):
    """Each use of randomness has its own stream, so neighbouring seeds share none."""

    PROCESS = 0
    POLICY = 1
    COLLECT = 2
    EVALUATE = 3
    BATCH_EVALUATE = 4
    DATASET = 5
    ACT = 6
    FIT = 7


def derive_seed(seed: int, stream: Stream, *position: int) -> int:
    """A seed of 31 bits, which every env accepts."""
    return int(np.random.SeedSequence(seed, spawn_key=(stream, *position)).generate_state(1)[0]) >> 1


def seed_process(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed % 2**64)


def random_state(generator: torch.Generator) -> dict[str, Any]:
    """Of a policy's generator and of the process's, as tensors and plain data."""
    version, python, gauss = random.getstate()
    numpy = json.loads(json.dumps(np.random.get_state(legacy=False), default=lambda array: array.tolist()))
    state = {"python": [version, torch.tensor(python), gauss], "numpy": numpy}
    state |= {"torch": torch.get_rng_state(), "policy": generator.get_state(), "device": generator.device.type}
    return state | ({"cuda": torch.cuda.get_rng_state(generator.device)} if state["device"] == "cuda" else {})


def set_random_state(generator: torch.Generator, state: dict[str, Any]) -> None:
    version, python, gauss = state["python"]
    random.setstate((version, tuple(python.tolist()), gauss))
    if state["numpy"]["bit_generator"] == np.random.get_state(legacy=False)["bit_generator"]:
        np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if state["device"] == generator.device.type:  # another kind of device keeps its fresh seed
        generator.set_state(state["policy"])
        if "cuda" in state:
            torch.cuda.set_rng_state(state["cuda"], generator.device)


def seeded_scope(policy: Any, seed: int) -> AbstractContextManager[None]:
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
