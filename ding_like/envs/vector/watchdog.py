"""Watchdog for ``cfg.env.step_timeout``: turns an env that hangs into a ``TimeoutError``."""

import contextlib
import functools
import math
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ding_like.envs.requests import EnvRequest
from ding_like.envs.vector.subproc import SubprocVecEnv
from ding_like.envs.vector.vec_env import ALL, Steps, VecEnv
from ding_like.utils.arrays import Array

_TICKS = 10  # checks per timeout, at least. Counting checks rather than seconds leaves out any time spent suspended.
_SIGNAL = getattr(signal, "SIGVTALRM", None)  # one that neither envs nor job schedulers use


class _Stuck(BaseException):
    """Interrupt raised inside an env that hangs. It is not an ``Exception``, which a retry loop would swallow."""


class _WatchedVecEnv(VecEnv):
    """``VecEnv`` wrapper that counts its calls, so that a watchdog thread can see one that does not return."""

    def __init__(self, envs: VecEnv, seconds: float) -> None:
        super().__init__(envs.size)
        self._inner = envs
        self._seconds = seconds
        self.groups = envs.groups
        self.envs = getattr(envs, "envs", [])
        self._call = 0  # goes up when a call starts and when it ends, so it is odd during a call
        self._stuck_call = -1
        self.closed = threading.Event()

    def reset(self, seeds: Sequence[int | None]) -> Array:
        self._inner.open_first(len(seeds))  # making an env may take longer than a step
        return self._watch("reset", self._inner.reset, seeds)

    def step(self, actions: Any, which: Sequence[int]) -> Steps:
        return self._watch("step", self._inner.step, actions, which)

    def step_async(self, actions: Any, rows: slice = ALL) -> None:
        self._inner.step_async(actions, rows)

    def step_wait(self) -> Steps:
        return self._watch("step", self._inner.step_wait)

    def request(self, requests: Sequence[EnvRequest]) -> list[Any]:
        return self._inner.request(requests)

    def _watch(self, name: str, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            self._call += 1
            return call(*arguments)
        except (_Stuck, RuntimeError) as error:
            if self._call != self._stuck_call:
                raise
            raise TimeoutError(
                f"The env's {name}() had not returned after {self._seconds:g} s. "
                + "The reset that follows an episode's end counts as part of that. " * (name == "step")
                + "If it is only slow, raise cfg.env.step_timeout."
            ) from (error if isinstance(error, _Stuck) else None)
        finally:
            self._call += 1

    def monitor(self, interrupts: list[Callable[[], None]]) -> None:
        """The watchdog thread's loop. It calls ``interrupts`` when one call has lasted for the whole timeout."""
        tick = min(self._seconds / _TICKS, 1)
        previous_call = 0
        ticks = 0
        while not self.closed.wait(tick):
            call = self._call
            ticks = ticks + 1 if call == previous_call and call % 2 else 0
            previous_call = call
            if ticks * tick >= self._seconds:
                self._stuck_call = call
                for interrupt in interrupts:
                    interrupt()

    def signal_handler(self, earlier: Any) -> Callable[..., None]:
        def handle(*arguments: Any) -> None:
            if self._call == self._stuck_call:
                raise _Stuck
            if callable(earlier):  # the handler of another watchdog
                earlier(*arguments)

        return handle


@contextlib.contextmanager
def watched(envs: VecEnv, seconds: float) -> Iterator[VecEnv]:
    """Yield ``envs`` with a timeout on each step and reset.

    Stuck subprocesses are killed. An env in this process is interrupted by a signal, which needs POSIX and the main
    thread; without those, there is no timeout.
    """
    guard = _WatchedVecEnv(envs, seconds)
    main = threading.main_thread()
    can_signal = _SIGNAL is not None and threading.current_thread() is main
    if seconds == math.inf or not (can_signal or isinstance(envs, SubprocVecEnv)):
        yield envs
        return
    with contextlib.ExitStack() as stack:
        interrupts: list[Callable[[], None]] = [envs.kill] if isinstance(envs, SubprocVecEnv) else []
        if can_signal and getattr(envs, "first_is_local", True):
            assert _SIGNAL is not None and main.ident is not None
            earlier = signal.getsignal(_SIGNAL) or signal.SIG_DFL
            signal.signal(_SIGNAL, guard.signal_handler(earlier))
            stack.callback(signal.signal, _SIGNAL, earlier)
            interrupts.append(functools.partial(signal.pthread_kill, main.ident, _SIGNAL))
        thread = threading.Thread(target=guard.monitor, args=(interrupts,), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(guard.closed.set)
        yield guard
