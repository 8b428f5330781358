"""Vectorised env that steps each copy in a subprocess, and the workers that run those copies."""

import contextlib
import functools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.vector.utils import CloudpickleWrapper

from ding_like.envs.base_env import IS_SUCCESS, RAW_RETURN
from ding_like.envs.requests import EnvRequest
from ding_like.envs.vector.vec_env import Make, VecEnv
from ding_like.envs.wrappers.atari import LIFE_LOST
from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.memory import machine_memory

_INFO_KEYS = (RAW_RETURN, IS_SUCCESS, LIFE_LOST)  # the entries that the library itself reads
_SECONDS_TO_CLOSE = 3
_WORKER_DESCRIPTORS = 3  # in this process: our pipe, and the two of multiprocessing
_WORKER_BYTES = 2**22  # the least that even a forked worker takes for itself


def most_workers() -> int:
    """The number of workers beyond which this process would run out of descriptors, or the machine out of memory."""
    descriptors = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    by_memory = machine_memory() // _WORKER_BYTES
    return min(by_memory, descriptors // _WORKER_DESCRIPTORS) if descriptors > 0 else by_memory


def _send(pipe: Connection, message: Any) -> None:
    pipe.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))  # `pipe.send` builds a pickler for each message


def _end_with_parent() -> None:
    """Exit when the parent process does, even if it was killed while the env is stuck in a step."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _pickle_entries(info: dict[str, Any]) -> list[bytes]:
    """Pickle each entry by itself, so that one that cannot be pickled, or unpickled, loses only that entry."""
    entries = []
    for entry in info.items():
        with contextlib.suppress(Exception):
            entries.append(pickle.dumps(entry, pickle.HIGHEST_PROTOCOL))
    return entries


def _unpickle_entries(entries: list[bytes]) -> dict[str, Any]:
    info = {}
    for entry in entries:
        with contextlib.suppress(Exception):
            key, value = pickle.loads(entry)
            info[key] = value
    return info


def _answer(request: bytes, env: gym.Env) -> tuple[Exception | None, bytes]:
    """The error or the pickled result of a request. Unlike a failed step, a failed request leaves the worker alive."""
    try:
        return None, cloudpickle.dumps(cloudpickle.loads(request).send_to(env))
    except UsageError as error:
        return error, b""
    except Exception:
        return RunError(f"A request failed in an env's process:\n{traceback.format_exc()}"), b""


def _serve(make: Callable[[], gym.Env], pipe: Connection) -> None:
    """A worker's main loop. It answers each command with a tuple, or with a traceback as a string."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then closes us
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork has the parent's handler
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        with contextlib.closing(make()) as env:
            while True:
                command, value = pipe.recv()
                if command == "close":
                    break
                if command == "request":
                    _send(pipe, _answer(value, env))
                    continue
                *result, info = env.reset(seed=value) if command == "reset" else env.step(value)
                if command == "step_with_info":
                    _send(pipe, (*result, _pickle_entries(info)))
                else:
                    _send(pipe, (*result, {key: info[key] for key in _INFO_KEYS if key in info}))
    except Exception:
        with contextlib.suppress(OSError):
            pipe.send(traceback.format_exc())


@contextlib.contextmanager
def _main_hidden(method: str) -> Iterator[None]:
    """Hide ``__main__`` while a child starts, or a spawned child would run the parent's main script again."""
    main = sys.modules["__main__"]
    if method != "fork":
        sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


class Worker:
    """Handle on a subprocess that runs one env. ``send`` and ``receive`` are apart so that workers run in parallel."""

    def __init__(self, make: Callable[[], gym.Env], method: str) -> None:
        context: Any = multiprocessing.get_context(method)
        self._pipe, child_pipe = context.Pipe()
        # Cloudpickle sends lambdas, and classes of the main script or a notebook, by value.
        self._process = context.Process(target=_serve, args=(CloudpickleWrapper(make), child_pipe), daemon=True)
        with child_pipe, _main_hidden(method):
            try:
                self._process.start()
            except BaseException:
                self._pipe.close()
                raise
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

    def request_close(self) -> None:
        """Ask the subprocess to close its env and exit, without waiting for it."""
        if self._deadline is None:
            self._deadline = time.monotonic() + _SECONDS_TO_CLOSE
            self.send("close", None)

    def kill(self) -> None:
        if not self._pipe.closed:
            self._process.kill()

    def close(self) -> None:
        if self._pipe.closed:
            return
        self.request_close()
        assert self._deadline is not None
        self._process.join(max(self._deadline - time.monotonic(), 0))
        self.kill()
        self._process.join()
        self._pipe.close()
        self._process.close()  # frees two more descriptors, which would else wait for the garbage collector


class SubprocVecEnv(VecEnv):
    """Vectorised env that steps each copy in a subprocess. ``method`` is a multiprocessing start method.

    Unless ``keep_infos``, it saves time by sending back only the info entries that the library reads.
    """

    def __init__(self, make: Make, size: int, method: str, keep_infos: bool = False) -> None:
        self._keep_infos = keep_infos
        self._workers = self._open(size, lambda index: Worker(functools.partial(make, index), method))
        # All workers are asked to close before any is waited for, so that stuck ones share one timeout.
        for worker in self._workers:
            self.callback(worker.request_close)

    def kill(self) -> None:
        for worker in self._workers:
            worker.kill()

    def _call(self, command: str, which: Sequence[int], values: Sequence[Any]) -> list[Any]:
        for index, value in zip(which, values, strict=True):
            self._workers[index].send(command, value)
        return [self._workers[index].receive() for index in which]

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        return [obs for obs, _ in self._call("reset", which, seeds)]

    def step(self, which: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        if not self._keep_infos:
            return self._call("step", which, actions)
        results = self._call("step_with_info", which, actions)
        return [(*result, _unpickle_entries(entries)) for *result, entries in results]

    def request(self, requests: Sequence[EnvRequest]) -> list[Any]:
        self.open_for(range(self.size))
        answers = self._call("request", range(self.size), [cloudpickle.dumps(request) for request in requests])
        for error, _ in answers:
            if error:
                raise error
        return [cloudpickle.loads(result) for _, result in answers]
