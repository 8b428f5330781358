"""The local backend. A job runs in a new Python process, so it can crash alone and needs no ``__main__`` guard."""

import contextlib
import errno
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from ding_like.experiments.mirror import LOG
from ding_like.utils.cores import CORES_VARIABLE

Events = Generator[tuple[str, Any], None, None]

TICK = 0.2  # seconds
_SECONDS_TO_SAVE = 30
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", CORES_VARIABLE), "1")
# The garbage collector would take a quarter of the imports' time, and what they make lives as long as the process.
_WORKER = "import gc; gc.disable(); from ding_like.experiments.worker import main; gc.freeze(); gc.enable(); main()"


def local_events(job: bytes, folder: Path, mirrored: bool = False) -> Events:
    """Start a worker process and yield its events, up to its result or error.

    A 'tick' is yielded whenever the worker is silent. Closing the generator ends the run.
    """
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-c", _WORKER]
    environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with (folder / LOG).open("ab") as log:
        # start_new_session keeps the terminal's Ctrl-C from the worker, so that only this process stops it.
        process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment, start_new_session=True
        )
    inbox: queue.Queue[Any] = queue.Queue(maxsize=2)

    def read() -> None:
        with process.stdout, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put(pickle.load(process.stdout))
        inbox.put(None)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        with _ignoring_closed_pipe():
            pickle.dump((job, str(folder), mirrored), process.stdin)
            process.stdin.flush()
        while event := _next_event(inbox):
            yield event
            if event[0] in ("result", "error"):
                return
        last_log_line = (folder / LOG).read_bytes()[-300:].decode(errors="replace").strip().rpartition("\n")[2]
        yield "error", {"message": f"Its process died with exit code {process.wait()}. {last_log_line}"}
    finally:
        with _ignoring_closed_pipe():
            process.stdin.close()  # tells the worker to save and exit
        for _ in range(int(_SECONDS_TO_SAVE / TICK)):
            if not (reader.is_alive() and _next_event(inbox)):
                break
        process.kill()
        process.wait()


@contextlib.contextmanager
def _ignoring_closed_pipe() -> Iterator[None]:
    """A worker that has died is reported by its exit code. Writing to it raises EINVAL on Windows, and else EPIPE."""
    try:
        yield
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and error.errno != errno.EINVAL:
            raise


def _next_event(inbox: "queue.Queue[Any]") -> Any:
    try:
        return inbox.get(timeout=TICK)
    except queue.Empty:
        return "tick", None
