"""How many of the machine's cores one run may use. No result depends on it."""

import os

from ding_like.utils.errors import UsageError

CORES_VARIABLE = "DING_LIKE_CORES"
ONE_CORE = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", CORES_VARIABLE), "1")


def machine_cores() -> int:
    """Those on which this process may run."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    cores = machine_cores()
    limit = os.environ.get(CORES_VARIABLE) or str(cores)
    if not limit.isdecimal() or not int(limit):
        raise UsageError(f"{CORES_VARIABLE} must be a number of cores, such as 1, and not {limit!r}.")
    return min(cores, int(limit))
