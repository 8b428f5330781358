"""The budget that keeps evaluation under a fifth of a ``train`` call's env steps."""

import math
from typing import Literal

Purpose = Literal["first", "curve", "comparison", "end"]

SHARE = 0.2
# Of that, these shares are kept for comparisons with the best policy so far, and for the end of the call.
_COMPARISON_SHARE = 0.03
_END_SHARE = 0.05
_SAFE_SHARE = 0.9  # of the last steps, which are planned for, since episodes may be longer than the latest
_EVALUATIONS_AT_END = 3  # the last one, the best policy's on the same seeds, and the one that scores the winner
# A run that a stop value may end must be free to look for it early, so it counts as at least this long.
_STEPS_WITH_STOP_VALUE = 50_000
_PERIODS_WITH_STOP_VALUE = 40  # or as this many intervals between evaluations, if those are short


class EvalBudget:
    """Counts the env steps that evaluation has taken, and says how many more episodes it can afford.

    ``spent`` lies in the call's progress, so that it outlasts a break. Confirming a stop value is not counted.
    """

    def __init__(
        self, spent: dict[str, int], planned_steps: int, *, has_stop_value: bool, period: int | None = None
    ) -> None:
        """``period`` is the env steps between evaluations, if the cfg gives that."""
        self._spent = spent
        horizon = min(_STEPS_WITH_STOP_VALUE, _PERIODS_WITH_STOP_VALUE * period) if period else _STEPS_WITH_STOP_VALUE
        self._horizon = horizon if has_stop_value else min(planned_steps, horizon)
        self._has_stop_value = has_stop_value
        self._has_period = bool(period)

    def charge(self, purpose: Purpose, lengths: list[int]) -> None:
        self._spent[purpose] = self._spent.get(purpose, 0) + sum(lengths)
        self._spent["episode_length"] = math.ceil(sum(lengths) / len(lengths))

    def _of(self, *purposes: Purpose) -> int:
        return sum(self._spent.get(purpose, 0) for purpose in purposes)

    def _episodes(self, steps: float) -> int:
        return max(int(steps / self._spent.get("episode_length", 1)), 0)

    def _basis(self, env_steps: int) -> float:
        """An offline run takes no env steps, so its further episodes are in proportion to its curve's."""
        return env_steps or self._of("first", "curve") / (SHARE - _COMPARISON_SHARE - _END_SHARE)

    def for_curve(self, env_steps: int, episodes: int) -> bool:
        """Whether a periodic evaluation of that many episodes fits, and leaves enough for the end."""
        # Short intervals use up the head start at once. Earning it back first would leave a long gap in the curve.
        steps = (
            env_steps + self._horizon if self._has_period and self._has_stop_value else max(env_steps, self._horizon)
        )
        at_end = 0 if self._has_stop_value else _EVALUATIONS_AT_END * episodes * self._spent.get("episode_length", 0)
        free = SHARE * steps - max(_END_SHARE * env_steps, at_end) - _COMPARISON_SHARE * env_steps
        return self._episodes(free - self._of("first", "curve")) >= episodes

    def for_early_point(self, env_steps: int) -> int:
        """The episodes of an evaluation ahead of its time. A slow run may end soon, so this borrows nothing."""
        return self._episodes((SHARE - _COMPARISON_SHARE - _END_SHARE) * env_steps - self._of("curve"))

    def for_comparison(self, env_steps: int) -> int:
        return self._episodes(_COMPARISON_SHARE * self._basis(env_steps) - self._of("comparison"))

    def for_end(self, env_steps: int) -> int:
        """All that is left or, if the cfg's own schedule has used more than its part, the end's own share."""
        basis = self._basis(env_steps)
        left = SHARE * basis - self._of("first", "curve", "comparison")
        return self._episodes(_SAFE_SHARE * (max(left, _END_SHARE * basis) - self._of("end")))
