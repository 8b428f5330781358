"""When training evaluates, and the budget that keeps evaluation under a fifth of a ``train`` call's env steps."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal

from ding_like.collect.collector import LONGEST_WAIT, CollectorBase
from ding_like.collect.episode_infos import longest_of
from ding_like.collect.episodes import Episode
from ding_like.policy.state import AgentState

# "vain" is a confirmation that the registered task has not borne out. "limit", on cost, has a budget of its own.
Purpose = Literal["first", "curve", "vain", "comparison", "end", "limit"]

SHARE = 0.2
# Of that, these shares are kept for comparisons with the best policy so far, and for the end of the call.
_COMPARISON_SHARE = 0.03
_END_SHARE = 0.05
_SAFE_SHARE = 0.9  # of the last steps, which are planned for, since episodes may be longer than the latest
_EVALUATIONS_AT_END = 3  # the last one, the best policy's on the same seeds, and the one that scores the winner
# A run that a stop value may end must be free to look for it early, so it counts as at least this long.
_STEPS_WITH_STOP_VALUE = 50_000
_PERIODS_WITH_STOP_VALUE = 40  # or as this many intervals between evaluations, if those are short
_TELLING_EPISODES = 3  # of training
_LEAST_GROWTH = 1.1  # of the position, between evaluations beyond the budget
_BASELINE_SHARE = 0.02  # of the steps, for random play
# Only a long episode tells whether an env without a time limit ends at all. That gets a share of the planned steps.
_PROBE_SHARE = 0.1
_SHORTEST_PROBE = 2000
_LIMIT_SHARE = 0.005  # of the steps so far, that an episode gets at least once one has ended
_PROBE_TO_ENDLESS = 20  # how much shorter the episodes are cut while none has ended, so that many fit the budget


class EvalSchedule:
    """Evaluations at the cfg's interval."""

    def __init__(self, state: AgentState) -> None:
        self._policy = state.policy
        self._cfg = state.config.policy.eval.evaluator

    @property
    def position(self) -> int:
        """How far training is, in the unit of the interval."""
        return self._policy.counters.env_step if self._cfg.eval_env_steps else self._policy.iteration

    def is_due(self, last_position: int) -> bool:
        period = self._cfg.eval_env_steps or self._cfg.eval_freq
        return self.position // period != last_position // period

    def go_on(self, episode_length: float) -> None:
        """This call is a further part of one run, whose latest evaluation had episodes of that length."""


class EvalBudget(EvalSchedule):
    """Counts the env steps that evaluation has taken, and says how many more episodes it can afford.

    ``spent`` lies in the call's progress, so that it outlasts a break. Confirming a stop value is not counted.
    ``steps`` are the call's planned env steps. ``lockstep`` envs all take a step whenever one does.
    An offline run has no ``collector``.
    """

    def __init__(
        self,
        state: AgentState,
        spent: dict[str, int],
        steps: range,
        collector: CollectorBase | None,
        lockstep: int,
        may_be_endless: bool,
    ) -> None:
        super().__init__(state)
        self._env = state.config.env
        self._spent = spent
        self._first_step = steps.start
        self.training = collector or CollectorBase()
        self._planned = steps.stop - steps.start if collector else math.inf
        self.lockstep = lockstep
        shortest = max(_SHORTEST_PROBE // lockstep, _SHORTEST_PROBE // 4)
        probe = int(min(max(_PROBE_SHARE * self._planned / lockstep, shortest), LONGEST_WAIT))
        self.probe = probe if may_be_endless else math.inf  # the steps that random play first gets to end an episode
        self._has_stop_value = self._env.stop_value != math.inf
        horizon = min(_STEPS_WITH_STOP_VALUE, _PERIODS_WITH_STOP_VALUE * (self._cfg.eval_env_steps or math.inf))
        self._horizon = horizon if self._has_stop_value else min(steps.stop - steps.start, horizon)
        self._head_start = self._horizon

    def go_on(self, episode_length: float) -> None:
        self._head_start = 0
        self._spent["episode_length"] = math.ceil(episode_length)

    @property
    def env_steps(self) -> int:
        """Of this call. An offline agent has none."""
        return max(self._policy.counters.env_step - self._first_step, 0)

    def is_due(self, last_position: int) -> bool:
        if not super().is_due(last_position):
            return False
        if not self._cfg.adaptive or self.for_curve():
            return True
        # Training's own episodes cost nothing, and show when an evaluation beyond the budget may end the run.
        latest = list(self.training.returns)[-_TELLING_EPISODES:]
        looks_solved = bool(latest) and statistics.fmean(latest) >= (self._env.stop_value or 0)
        return looks_solved and self.position >= _LEAST_GROWTH * last_position and not self.has_confirmed_in_vain

    def charge(self, purpose: Purpose, episodes: Sequence[Episode]) -> None:
        lengths = [episode.length for episode in episodes]
        longest = (max(lengths[first : first + self.lockstep]) for first in range(0, len(lengths), self.lockstep))
        self._spent[purpose] = self._of(purpose) + self.lockstep * sum(longest)
        self._spent["episode_length"] = math.ceil(sum(lengths) / len(lengths))
        self._spent["longest"] = max([self._of("longest"), *(each.length for each in episodes if not each.cut)])

    def episode_limit(self) -> float:
        """Where to cut the next episodes: well beyond any that has ended or, if none has, where the budget allows."""
        grown = 2 ** int(_LIMIT_SHARE * self.env_steps).bit_length()  # by doubling, as each change costs a comparison
        least = max(self.probe, grown) if self._of("longest") else self.probe / _PROBE_TO_ENDLESS
        self._spent["longest_in_training"] = max(self._of("longest_in_training"), longest_of(self.training.infos))
        return max(least, 2 * self._of("longest"), 2 * self._of("longest_in_training"))

    def for_baseline(self) -> int:
        """How many episodes of random play there may be in all, once the first have been played."""
        return self.episodes_in(_BASELINE_SHARE * min(self._planned, self._horizon) / self.lockstep)

    @property
    def has_confirmed_in_vain(self) -> bool:
        """High returns in this env then say nothing about the registered task, and earn no further episodes."""
        return "vain" in self._spent

    def _of(self, *keys: str) -> int:
        return sum(self._spent.get(key, 0) for key in keys)

    def episodes_in(self, steps: float) -> int:
        return max(int(steps / self._spent.get("episode_length", 1)), 0)

    @property
    def _basis(self) -> float:
        """An offline run takes no env steps, so its further episodes are in proportion to its curve's."""
        return self.env_steps or self._of("first", "curve") / (SHARE - _COMPARISON_SHARE - _END_SHARE)

    def for_curve(self) -> bool:
        """Whether a periodic evaluation fits, and leaves enough for the end."""
        done, episodes = self.env_steps, self._env.n_evaluator_episode
        ahead = self._head_start
        # Short intervals use up the head start at once. Earning it back first would leave a long gap in the curve.
        steps = done + ahead if self._cfg.eval_env_steps and self._has_stop_value else max(done, ahead)
        at_end = 0 if self._has_stop_value else _EVALUATIONS_AT_END * episodes * self._of("episode_length")
        free = SHARE * steps - max(_END_SHARE * done, at_end) - _COMPARISON_SHARE * done
        return self.episodes_in(free - self._of("first", "curve", "vain")) >= episodes

    def for_comparison(self) -> int:
        return self.episodes_in(_COMPARISON_SHARE * self._basis - self._of("comparison"))

    def for_limit(self, share: float) -> int:
        return self.episodes_in(share * self.env_steps - self._of("limit"))

    def for_end(self) -> int:
        """All that is left or, if the cfg's own schedule has used more than its part, the end's own share."""
        left = SHARE * self._basis - self._of("first", "curve", "comparison")
        return self.episodes_in(_SAFE_SHARE * (max(left, _END_SHARE * self._basis) - self._of("end")))
