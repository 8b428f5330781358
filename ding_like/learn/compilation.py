"""``cfg.policy.compile``: when updates and acting switch to compiled code, and what happens if they cannot."""

import traceback
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ding_like.compiler.captured import Captured, Function
from ding_like.compiler.tracing import CannotCompile
from ding_like.learn.trainable import Counters, Trainable
from ding_like.utils.log import warn_once

# 'auto' waits until eager calls have cost a good part of what compiling does. These are counts and not seconds,
# so that neither the machine's load nor the cache can change a result.
UPDATES_BEFORE_COMPILING = 200
ACTIONS_BEFORE_COMPILING = 500


class _WatchedCounters:
    """A proxy for a policy's ``Counters`` that records which functions read them."""

    def __init__(self, counters: Counters) -> None:
        self.reads: list[str] = []
        self._counters = counters

    def __getattr__(self, name: str) -> Any:
        reader = traceback.extract_stack(limit=2)[0].name
        if reader != "update_actor":  # each of whose values is compiled on its own
            self.reads.append(f"{reader}() reads counters.{name}")
        return getattr(self._counters, name)


class Compilation:
    """Decides whether the functions of one ``train`` call are compiled. No tensor of the policy is replaced in it."""

    def __init__(self, policy: Trainable) -> None:
        self._policy = policy
        self._device = policy.device
        self._insisted = policy.compile is True
        # On a CPU, a large model spends its time in torch's own kernels, on all cores, and would gain nothing.
        pays = policy.device.type == "cuda" or not policy.is_large
        self.wanted = self._insisted or (policy.compile == "auto" and pays)

    def of(self, function: Function, eager_calls: int, *, covers_counters: bool = False) -> Function:
        """``function``, which is compiled after ``eager_calls`` calls or, if the cfg insists, at once.

        It may read the policy's counters only if the caller ``covers_counters`` by compiling each branch apart.
        """
        captured = Captured(function, self._device, self._refused)
        left = 0 if self._insisted else eager_calls

        def run() -> Sequence[Tensor]:
            nonlocal left
            left -= 1
            if left == -1 and self.wanted and not covers_counters:
                return self._watching_counters(captured.run)
            return captured.run() if left < 0 and self.wanted else function()

        return run

    def _watching_counters(self, function: Function) -> Sequence[Tensor]:
        """Two traced calls mostly see the same env step, so a schedule that reads it would freeze unnoticed."""
        counters = self._policy.counters
        self._policy.counters = watched = _WatchedCounters(counters)  # type: ignore[assignment]
        try:
            outputs = function()
        finally:
            self._policy.counters = counters
        if watched.reads:
            self._refused(f"{watched.reads[0]}, which compiled code would not see change")
        return outputs

    def _refused(self, reason: str) -> None:
        if self._insisted:
            raise CannotCompile(f"cfg.policy.compile is True, but {reason}. Set it to 'auto' or False.")
        self.wanted = False
        warn_once(f"Training goes on uncompiled, which is slower, because {reason}.")
