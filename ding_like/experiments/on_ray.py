"""The Ray backend. A job runs in a temporary folder on some node, and the caller mirrors that folder."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from ding_like.checkpoint.run_folder import RunFolder
from ding_like.experiments.mirror import LOG, Files, read_files, write_files
from ding_like.experiments.processes import TICK, Events, local_events
from ding_like.utils.log import log
from ding_like.utils.ray_cluster import ray_failures

_ATTEMPTS = 4


def _on_node(job: bytes, name: str, files: Files) -> Events:
    """The Ray task: restore ``files`` in a temporary folder, run the job there, and stream its events."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(Path(scratch, name))
        write_files(folder, files)
        with closing(local_events(job, folder.path, mirrored=True)) as events:
            for kind, content in events:
                if kind == "error":  # a worker that has crashed sent no log
                    yield "files", {LOG: (folder.path / LOG).read_bytes()}
                if kind != "tick":
                    yield kind, content


def ray_events(ray: Any, job: bytes, folder: Path) -> Events:
    """Like ``local_events``, on Ray. If the node is lost, another resumes from the last mirrored snapshot."""
    task = ray.remote(num_cpus=1, max_retries=0)(_on_node)
    mirror = RunFolder(folder)
    for _ in range(_ATTEMPTS):
        stream = task.remote(job, folder.name, read_files(mirror))
        ended = False
        try:
            while not ended:
                if not ray.wait([stream], timeout=TICK)[0]:
                    yield "tick", None
                    continue
                kind, content = ray.get(next(stream))
                ended = kind in ("result", "error")
                if kind == "files":
                    write_files(mirror, content)
                else:
                    yield kind, content
            return
        except ray_failures():
            log.warning(f"{folder.name} has lost its Ray worker.")
        except ray.exceptions.RayError as error:
            yield "error", {"message": str(error)}
            return
        finally:
            if not ended:
                ray.cancel(stream)
    yield "error", {"message": f"It lost its Ray worker {_ATTEMPTS} times."}
