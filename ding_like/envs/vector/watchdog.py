"""``cfg.env.step_timeout``: an env that hangs becomes an error."""

import contextlib
import functools
import math
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ding_like.envs.vector.vec_env import SubprocVecEnv, VecEnv

_TICKS = 10  # in a timeout, at least. Counting these and not seconds leaves out any time spent suspended.
_SIGNAL = getattr(signal, "SIGVTALRM", None)  # one that neither envs nor job schedulers use


class _Stuck(BaseException):
    """Raised where the env hangs. It is no ``Exception``, or a loop that retries would swallow it."""


class _Watched(VecEnv):
    def __init__(self, group: VecEnv, seconds: float) -> None:
        self._group, self._seconds, self.size = group, seconds, group.size
        self.envs = getattr(group, "envs", [])
        self._call, self._stuck_call = 0, -1  # the number of a call is odd while it lasts
        self.closed = threading.Event()

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        return self._watch(self._group.reset, which, seeds)

    def step(self, which: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        return self._watch(self._group.step, which, actions)

    def _watch(self, call: Callable[..., list[Any]], which: Sequence[int], values: Sequence[Any]) -> list[Any]:
        try:
            self._call += 1
            return call(which, values)
        except (_Stuck, RuntimeError) as error:
            if self._call != self._stuck_call:
                raise
            raise TimeoutError(
                f"The env's {call.__name__}() had not returned after {self._seconds:g} s. "
                "If it is only slow, raise cfg.env.step_timeout."
            ) from (error if isinstance(error, _Stuck) else None)
        finally:
            self._call += 1

    def patrol(self, break_in: Callable[[], None]) -> None:
        tick, seen, ticks = min(self._seconds / _TICKS, 1), 0, 0
        while not self.closed.wait(tick):
            call = self._call
            seen, ticks = call, ticks + 1 if call == seen and call % 2 else 0
            if ticks * tick >= self._seconds:
                self._stuck_call = call
                break_in()

    def on_signal(self, earlier: Any) -> Callable[..., None]:
        def handle(*arguments: Any) -> None:
            if self._call == self._stuck_call:
                raise _Stuck
            if callable(earlier):  # another group's
                earlier(*arguments)

        return handle


@contextlib.contextmanager
def watched(group: VecEnv, seconds: float) -> Iterator[VecEnv]:
    """Workers are killed. An env in this process is sent a signal, which needs POSIX and the main thread."""
    guard, main = _Watched(group, seconds), threading.main_thread()
    can_signal = _SIGNAL is not None and threading.current_thread() is main
    if seconds == math.inf or not (can_signal or isinstance(group, SubprocVecEnv)):
        yield group
        return
    with contextlib.ExitStack() as stack:
        if isinstance(group, SubprocVecEnv):
            break_in: Callable[[], None] = group.kill
        else:
            assert _SIGNAL is not None and main.ident is not None
            earlier = signal.getsignal(_SIGNAL) or signal.SIG_DFL
            signal.signal(_SIGNAL, guard.on_signal(earlier))
            stack.callback(signal.signal, _SIGNAL, earlier)
            break_in = functools.partial(signal.pthread_kill, main.ident, _SIGNAL)
        thread = threading.Thread(target=guard.patrol, args=(break_in,), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(guard.closed.set)
        yield guard
