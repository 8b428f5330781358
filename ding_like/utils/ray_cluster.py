"""Joins a Ray cluster, or starts one that stays on this machine."""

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

from ding_like.utils.extras import require_extra
from ding_like.utils.log import log


def connected_ray() -> Any:
    """The ``ray`` module, connected until the process ends: as the program has done, to ``RAY_ADDRESS``, or else
    to a new cluster.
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
                ray.init("local", include_dashboard=False, logging_level=logging.WARNING, runtime_env=runtime_env)
    finally:
        # Ray's own handler would end a run in the middle of an update.
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)
    return ray


@contextmanager
def loopback_only() -> Iterator[dict[str, Any]]:
    """A Ray that starts in here contacts no other address. Yields a ``runtime_env`` with our home and imports.

    Even with its statistics off, Ray asks cloud metadata services unless the home folder has a bootstrap file,
    finds its address by way of a public DNS server, and reports that it does not report.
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
    """What Ray raises when a process or a node is gone, and not when our code in it has failed."""
    from ray import exceptions

    return exceptions.RayActorError, exceptions.WorkerCrashedError, exceptions.NodeDiedError, exceptions.ObjectLostError
