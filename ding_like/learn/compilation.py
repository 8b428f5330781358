"""``cfg.policy.compile``: when updates and acting switch to compiled code, and what happens if they cannot."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ding_like.learn.trainable import Trainable
from ding_like.utils.errors import CannotCompile
from ding_like.utils.log import warn_once

if TYPE_CHECKING:
    from ding_like.compiler.captured import Captured

Function = Callable[[], Sequence[Tensor]]

# 'auto' waits until eager calls have cost a good part of what compiling does. These are counts and not seconds,
# so that neither the machine's load nor the cache can change a result.
UPDATES_BEFORE_COMPILING = 200
ACTIONS_BEFORE_COMPILING = 500

BRANCHES = ("update_actor", "branch")  # the properties of a trainable for each of whose values an update is compiled


class Compilation:
    """Decides whether the functions of one ``train`` call are compiled."""

    def __init__(self, policy: Trainable) -> None:
        self._policy = policy
        self._insisted = policy.compile is True
        # On a CPU, a large model spends its time in torch's own kernels, on all cores, and would gain nothing.
        self.pays = self._insisted or policy.device.type == "cuda" or not policy.is_large
        self.wanted = self.pays and policy.compile is not False
        self.skipping = False  # whether calls are only counted, unless compiling needs them: see `catch_up`
        self._captured: list[Captured] = []

    def of(self, function: Function, name: str, eager_calls: int, *, per_branch: bool = False) -> Function:
        """``function``, which is compiled after ``eager_calls`` calls or, if the cfg insists, at once.

        With ``per_branch``, the caller has one such function for each value of the ``BRANCHES``.
        """
        captured: Captured | None = None
        left = 0 if self._insisted else eager_calls

        def run() -> Sequence[Tensor]:
            nonlocal left, captured
            left -= 1
            if left == -1 and self.wanted:
                captured = self._capture(function, name, per_branch)
            # The first call is never skipped, since it makes what is set up on first use.
            if self.skipping and (captured.skip() if captured else left < eager_calls - 1):
                return ()
            if captured and self.wanted and captured.is_compiled:
                return captured.run()
            outputs = captured.run() if captured and self.wanted else function()
            self.recheck()  # its Python has run, and may have changed what another function reads
            return outputs

        return run

    def recheck(self, *, thoroughly: bool = True) -> None:
        """The user's code has run, and may have changed what the compiled functions have assumed."""
        for captured in self._captured:
            captured.recheck(thoroughly=thoroughly)

    def _capture(self, function: Function, name: str, per_branch: bool) -> "Captured | None":
        try:
            from ding_like.compiler.captured import Captured
        except Exception as error:  # it builds on private parts of torch, which any release may move
            self._refused(f"the compiler does not work with torch {torch.__version__} ({error})")
            return None
        properties = (getattr(type(self._policy), each, None) for each in BRANCHES if per_branch)
        ignored = [each.fget.__code__ for each in properties if isinstance(each, property) and each.fget]
        changing: dict[str, object] = {"counters": self._policy.counters}
        device = self._policy.device
        self._captured.append(
            Captured(function, device, self._refused, self._go_eager, name=name, ignored=ignored, changing=changing)
        )
        return self._captured[-1]

    def _refused(self, reason: str) -> None:
        if self._insisted:
            raise CannotCompile(f"cfg.policy.compile is True, but {reason}. Set it to 'auto' or False.")
        self._go_eager(reason)

    def _go_eager(self, reason: str) -> None:
        self.wanted = False
        hint = " A tensor changed in place, or a ding_like.learn.Schedule, stays compiled."
        warn_once(f"Training goes on uncompiled, which is slower, because {reason}.{hint * ('changing' in reason)}")
