"""Independent random streams from one seed."""

import random
from enum import IntEnum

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


def derive(seed: int, stream: Stream, *position: int) -> int:
    """A seed of 31 bits, which every env accepts."""
    return int(np.random.SeedSequence(seed, spawn_key=(stream, *position)).generate_state(1)[0]) >> 1


def seed_process(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed % 2**64)
