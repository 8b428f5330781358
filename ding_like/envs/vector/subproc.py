"""An env in a process of its own."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.vector.utils import CloudpickleWrapper

from ding_like.envs.base_env import RAW_RETURN
from ding_like.envs.wrappers.atari import LIFE_LOST
from ding_like.utils.errors import RunError

_SECONDS_TO_CLOSE = 3


def _send(pipe: Connection, message: Any) -> None:
    pipe.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))  # `pipe.send` builds a pickler for each message


def _end_with_parent() -> None:
    """Also if the parent was killed while the env is stuck in a step."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _serve(make: Callable[[], gym.Env], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then closes us
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork has the parent's handler
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        with contextlib.closing(make()) as env:
            while True:
                command, value = pipe.recv()
                if command == "close":
                    break
                *result, info = env.reset(seed=value) if command == "reset" else env.step(value)
                # An info can hold anything, also what cannot be sent.
                _send(pipe, (*result, {key: info[key] for key in (RAW_RETURN, LIFE_LOST) if key in info}))
    except Exception:
        with contextlib.suppress(OSError):
            pipe.send(traceback.format_exc())


@contextlib.contextmanager
def _main_hidden(method: str) -> Iterator[None]:
    """A spawned child runs the parent's main script again, unless there seems to be none."""
    main = sys.modules["__main__"]
    if method != "fork":
        sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


class Worker:
    """``send`` a command and ``receive`` its result, so that many workers can be busy at once."""

    def __init__(self, make: Callable[[], gym.Env], method: str) -> None:
        context: Any = multiprocessing.get_context(method)
        self._pipe, theirs = context.Pipe()
        # Cloudpickle sends lambdas, and classes of the main script or a notebook, by value.
        self._process = context.Process(target=_serve, args=(CloudpickleWrapper(make), theirs), daemon=True)
        with _main_hidden(method):
            self._process.start()
        theirs.close()
        self._deadline: float | None = None

    def send(self, command: str, value: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` reports a dead worker, with its traceback
            _send(self._pipe, (command, value))

    def receive(self) -> Any:
        try:
            result = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(1)
            raise RunError(f"An env's process died with exit code {self._process.exitcode}.") from None
        if isinstance(result, str):
            raise RunError(f"An env failed in its process:\n{result}")
        return result

    def dismiss(self) -> None:
        if self._deadline is None:
            self._deadline = time.monotonic() + _SECONDS_TO_CLOSE
            self.send("close", None)

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.dismiss()
        assert self._deadline is not None
        self._process.join(max(self._deadline - time.monotonic(), 0))
        self.kill()
        self._process.join()
        self._pipe.close()
