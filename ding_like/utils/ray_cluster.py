"""Connection to a Ray cluster: join an existing one, or start a local one that uses only the loopback address."""

import atexit
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ding_like.utils.cores import usable_cores
from ding_like.utils.extras import require_extra
from ding_like.utils.log import log


def connected_ray() -> Any:
    """Return the ``ray`` module, connected until the process ends.

    An existing connection is kept. Otherwise Ray connects to ``RAY_ADDRESS``, or else starts a local cluster.
    """
    ray = require_extra("ray", "ray", "backend='ray'")
    if ray.is_initialized():
        return ray
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        if os.environ.get("RAY_ADDRESS"):
            ray.init(logging_level=logging.WARNING)
        else:
            log.info("Starting Ray on this machine alone. To use a cluster, set RAY_ADDRESS or call ray.init() first.")
            with loopback_only() as runtime_env:
                options = {"num_cpus": usable_cores(), "include_dashboard": False, "runtime_env": runtime_env}
                ray.init("local", logging_level=logging.WARNING, **options)
    finally:
        # Ray's own handler would end a run in the middle of an update.
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)
    return ray


@contextmanager
def loopback_only() -> Iterator[dict[str, Any]]:
    """Keep a Ray cluster that starts inside this block from contacting any other address.

    Even with usage statistics off, Ray queries cloud metadata services unless the home folder has a bootstrap file,
    finds its own address by way of a public DNS server, and sends a report that statistics are off.

    Yields a ``runtime_env`` that gives the workers the real home folder and this process's import path.
    """
    from ray._private import ray_constants

    home = Path(tempfile.mkdtemp(prefix="ding_like-ray-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    homes = {name: os.environ[name] for name in ("HOME", "USERPROFILE") if name in os.environ}
    settings = dict.fromkeys(("HOME", "USERPROFILE"), str(home)) | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:0",
    }
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    ray_constants.ENABLE_RAY_CLUSTER = False  # this process read the variable when it imported Ray
    token = os.environ.get("RAY_AUTH_TOKEN_PATH", str(home / ".ray" / "auth_token"))
    import_path = os.pathsep.join(map(os.path.abspath, sys.path))
    try:
        yield {"env_vars": homes | {"RAY_AUTH_TOKEN_PATH": token, "PYTHONPATH": import_path}}
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def ray_failures() -> tuple[type[Exception], ...]:
    """The exceptions that Ray raises for a lost process or node, as opposed to an error in the code that it ran."""
    from ray import exceptions

    return (
        exceptions.RayActorError,
        exceptions.ActorUnschedulableError,
        exceptions.WorkerCrashedError,
        exceptions.NodeDiedError,
        exceptions.ObjectLostError,
    )
