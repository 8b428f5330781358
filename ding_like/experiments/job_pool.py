"""Runs jobs in parallel. One thread of the calling process watches each job."""

import functools
import math
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from ding_like.experiments.job import Job
from ding_like.experiments.on_ray import ray_events
from ding_like.experiments.processes import Events, local_events
from ding_like.loggers.csv import Row
from ding_like.utils.arguments import whole
from ding_like.utils.cores import machine_cores
from ding_like.utils.errors import UsageError
from ding_like.utils.ray_cluster import connected_ray


class RunFailed(Exception):
    """The error of a job. ``diverged`` marks a run that diverged, and ``refused`` a mistake in the request."""

    def __init__(self, message: str, diverged: bool = False, refused: bool = False) -> None:
        super().__init__(message)
        self.diverged = diverged
        self.refused = refused


class JobPool:
    """A pool that runs jobs in parallel, each in its own process, on this machine or on Ray."""

    def __init__(self, backend: str, workers: int | None) -> None:
        """By default there is a worker for each CPU, of this machine or of the cluster."""
        if backend not in ("local", "ray"):
            raise UsageError(f"backend must be 'local' or 'ray', not {backend!r}.")
        size = None if workers is None else whole("workers", workers)
        self._events: Callable[[bytes, Path], Events] = local_events
        cpus = machine_cores()
        if backend == "ray":
            ray = connected_ray()
            self._events = functools.partial(ray_events, ray)
            cpus = int(ray.cluster_resources().get("CPU", 0))
        self.size = size or cpus or 1
        self._stopping = threading.Event()

    def map(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Apply ``work``, which may call ``run``, to the items in parallel threads.

        An exception, such as Ctrl-C, ends all runs and waits until they are saved.
        """

        def guarded(item: Any) -> Any:
            try:
                return None if self._stopping.is_set() else work(item)
            except CancelledError:  # cancelled by another thread's exception, which is the one to raise
                return None
            except BaseException:
                self._stopping.set()
                raise

        with ThreadPoolExecutor(self.size) as threads:
            try:
                return list(threads.map(guarded, items))
            except BaseException:
                self._stopping.set()
                raise

    def run(
        self, job: Job, folder: Path, on_evaluation: Callable[[Row], None] | None = None, deadline: float = math.inf
    ) -> dict[str, Any]:
        """Run a job to its end, and return its result. An exception from ``on_evaluation`` ends the run.

        So does the ``deadline``, by ``time.monotonic``, which raises ``TimeoutError``.
        """
        with closing(self._events(job.pickled(), folder.resolve())) as events:
            for kind, content in events:
                if kind == "result":
                    return content
                if self._stopping.is_set():
                    break
                if time.monotonic() > deadline:
                    raise TimeoutError
                if kind == "error":
                    raise RunFailed(**content)
                if kind == "evaluation" and on_evaluation:
                    on_evaluation(content)
        raise CancelledError
