"""``cfg.policy.compile``: when updates and acting switch to compiled code, and what happens if they cannot."""

from collections.abc import Sequence

from torch import Tensor

from ding_like.compiler.captured import Captured, Function
from ding_like.compiler.tracing import CannotCompile
from ding_like.learn.trainable import Trainable
from ding_like.utils.log import warn_once

# 'auto' waits until eager calls have cost a good part of what compiling does. These are counts and not seconds,
# so that neither the machine's load nor the cache can change a result.
UPDATES_BEFORE_COMPILING = 200
ACTIONS_BEFORE_COMPILING = 500


class Compilation:
    """Decides whether the functions of one ``train`` call are compiled. No tensor of the policy is replaced in it."""

    def __init__(self, policy: Trainable) -> None:
        self._device = policy.device
        self._insisted = policy.compile is True
        # On a CPU, a large model spends its time in torch's own kernels, on all cores, and would gain nothing.
        pays = policy.device.type == "cuda" or not policy.is_large
        self.wanted = self._insisted or (policy.compile == "auto" and pays)

    def of(self, function: Function, eager_calls: int) -> Function:
        """``function``, which is compiled after ``eager_calls`` calls or, if the cfg insists, at once."""
        captured = Captured(function, self._device, self._refused)
        left = 0 if self._insisted else eager_calls

        def run() -> Sequence[Tensor]:
            nonlocal left
            left -= 1
            return captured.run() if left < 0 and self.wanted else function()

        return run

    def _refused(self, reason: str) -> None:
        if self._insisted:
            raise CannotCompile(f"cfg.policy.compile is True, but {reason}. Set it to 'auto' or False.")
        self.wanted = False
        warn_once(f"Training goes on uncompiled, which is slower, because {reason}.")
