"""How many of the machine's cores one run may use. No result depends on it."""

import math
import os
from pathlib import Path

from ding_like.utils.errors import UsageError

CORES_VARIABLE = "DING_LIKE_CORES"
ONE_CORE = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", CORES_VARIABLE), "1")
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/cpu.max")


def machine_cores() -> int:
    """Those on which this process may run, as far as its container has time for them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota, _, period = (_CONTAINER_LIMIT.read_text() if _CONTAINER_LIMIT.is_file() else "").partition(" ")
    return min(cores, math.ceil(int(quota) / int(period))) if quota.isdecimal() else cores


def usable_cores() -> int:
    cores = machine_cores()
    limit = os.environ.get(CORES_VARIABLE) or str(cores)
    if not limit.isdecimal() or not int(limit):
        raise UsageError(f"{CORES_VARIABLE} must be a number of cores, such as 1, and not {limit!r}.")
    return min(cores, int(limit))
