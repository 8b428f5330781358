"""Work in a process of its own, where it can crash alone.

The process writes each event as a numbered file into a scratch folder, its mailbox. Unlike pipes, that needs no
threads in the caller, which could then not fork safely, and no blocking read, which stalls others on Windows.
"""

import atexit
import contextlib
import gc
import itertools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, NoReturn

import cloudpickle
import gymnasium as gym
import psutil

from ding_like.envs.registry import portable_spec
from ding_like.utils.cores import ONE_CORE
from ding_like.utils.files import atomic
from ding_like.utils.forking import fork

Outcome = dict[str, Any]  # has an "error" if the work has failed
Send = Callable[[str, Any], Any]  # takes an event's kind and content
Work = Callable[[Path, Send, float], Outcome]  # takes its folder, and the seconds that its process took to start
Events = Generator[tuple[str, Any] | None, None, None]  # None while there is none; the last is ("end", outcome)

LOG = "train.log"
TICK = 0.02  # seconds between looks at a mailbox
_SECONDS_TO_SAVE = 30
# The garbage collector would take a quarter of the imports' time, and what they make lives as long as the process.
_MAIN = "import gc; gc.disable(); from ding_like.experiments.processes import main; gc.freeze(); gc.enable(); main()"


def packed(work: Work, env: Any) -> bytes:
    """Work on ``env`` for a new process, with the registered ids, of which a function may make any."""
    specs = []
    for env_id, spec in list(gym.registry.items()):
        with contextlib.suppress(Exception):  # if the work needs it after all, the replay of its env says so
            specs.append(cloudpickle.dumps(portable_spec(env_id) if "__main__:" in str(spec.entry_point) else spec))
    return cloudpickle.dumps((specs, work, [portable_spec(env)] if isinstance(env, str) else []))


def local_events(work: Work | bytes, folder: Path, gpu: str | None = None) -> Events:
    """Fork for work, or start Python for work that is ``packed``. Closing the generator lets it save, and ends it."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="ding_like-job-") as scratch, (folder / LOG).open("ab") as log:
        mailbox = Path(scratch)
        caller = os.getpid()
        if isinstance(work, bytes):
            (mailbox / "work").write_bytes(work)
            process = _spawn([scratch, str(folder), str(caller)], log, gpu)
        elif pid := fork(log.fileno()):
            process = psutil.Process(pid)
        else:
            _serve(work, mailbox, folder, caller)
        try:
            for number in itertools.count():
                letter = mailbox / str(number)
                while (code := _exit_code(process, 0)) is None and not letter.exists():
                    yield None
                if not letter.exists():
                    break
                yield pickle.loads(letter.read_bytes())
                letter.unlink()
        finally:
            (mailbox / "stop").touch()
            if _exit_code(process, _SECONDS_TO_SAVE) is None:
                process.kill()
                process.wait()
        last_line = (folder / LOG).read_bytes()[-300:].decode(errors="replace").strip().rpartition("\n")[2]
        died = {"error": f"Its process died with exit code {code}. {last_line}"}
        outcome = pickle.loads((mailbox / "end").read_bytes()) if (mailbox / "end").exists() else died
    yield "end", outcome


def _spawn(arguments: list[str], log: Any, gpu: str | None) -> psutil.Process:
    environment = os.environ | ONE_CORE | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    environment |= {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}
    # The terminal's Ctrl-C is kept from the process, so that only the caller stops it.
    apart: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    command = [sys.executable, "-P", "-c", _MAIN, *arguments]
    return psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, **apart)


def _exit_code(process: psutil.Process, timeout: float) -> int | None:
    try:
        return int(process.wait(timeout) or 0)
    except psutil.TimeoutExpired:
        return None


def main() -> None:
    """What a spawned process runs."""
    mailbox, folder, caller = sys.argv[1:]
    del sys.argv[1:]  # a module of the user's may parse them
    specs, work, own_specs = pickle.loads(Path(mailbox, "work").read_bytes())
    for pickled in specs:
        with contextlib.suppress(Exception):
            own_specs.insert(0, pickle.loads(pickled))
    gym.registry.update({spec.id: spec for spec in own_specs})
    _serve(work, Path(mailbox), Path(folder), int(caller))


def _serve(work: Work, mailbox: Path, folder: Path, caller: int) -> NoReturn:
    """Never returns, since a fork would go on with the caller's program."""
    numbers = itertools.count()

    def post(name: str, content: Any) -> None:
        with atomic(mailbox / name, durable=False) as scratch:
            scratch.write_bytes(pickle.dumps(content))

    try:
        threading.Thread(target=_stop_when_told, args=(mailbox, psutil.Process(caller)), daemon=True).start()
        # So far the process has only computed, on one core, so its CPU time is about its age.
        post("end", work(folder, lambda *event: post(str(next(numbers)), event), time.process_time()))
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            threading.Timer(_SECONDS_TO_SAVE, os._exit, [1]).start()
            gc.collect()  # closes the files that envs have left open
            atexit._run_exitfuncs()  # noqa: SLF001
            sys.stdout.flush()
        finally:
            os._exit(int(not (mailbox / "end").exists()))


def _stop_when_told(mailbox: Path, caller: psutil.Process) -> None:
    """Wait until the caller asks or dies, then raise SIGTERM, which lets a run save itself."""
    with contextlib.suppress(psutil.NoSuchProcess):
        while not (mailbox / "stop").exists() and caller.is_running() and caller.status() != psutil.STATUS_ZOMBIE:
            time.sleep(5 * TICK)
    if hasattr(signal, "pthread_kill"):  # which also wakes a sleeping env
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)
