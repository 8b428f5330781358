"""Evaluation under limits on cost: the best policy is the best of those that are shown to keep to them."""

import math
from dataclasses import replace

from ding_like.collect.episodes import Episode, costs_of, returns_of
from ding_like.collect.eval_statistics import CLEAR, ROUND, Evaluation, cost_excess, standard_error
from ding_like.collect.evaluator import FIRST_SCORING_EPISODE, EpisodeEvaluator
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log

_SURE = 1.5  # standard errors by which a policy must be within a limit
# As shares of training's env steps:
_ALL_TRIALS = 0.6
_ONE_TRIAL = 0.2
_MEASURING = 0.15
_ENOUGH_EPISODES, _MOST_EPISODES = 100, 1000
_SEARCH_STEPS = 10_000  # of random play, for a cost that has not been reported

Merit = tuple[bool, float, float]  # whether it keeps to the limits, minus its excess over them, and its return


class LimitedEvaluator(EpisodeEvaluator):
    """Tries a promising policy on further episodes. What it finds also corrects the prices that training pays."""

    _best_merit: Merit | None = None
    _measured_at = 0  # env steps of this call

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:
        result = super().evaluate(learned=learned, last=last)
        if self._best_merit is None:
            self._check_reported()
        if not result.solved:
            steps, self._measured_at = self._budget.env_steps - self._measured_at, self._budget.env_steps
            self._play_up_to(self._episodes, min(self._budget.episodes_in(_MEASURING * steps), _ENOUGH_EPISODES))
            result = Evaluation.of(self._episodes)
        return replace(result, cost_excess=cost_excess(self._episodes, self.state.config.env, -1))

    def _check_reported(self) -> None:
        """An env may report a cost only when there is one, so random play looks for that first."""
        episodes = list(self._episodes)
        while missing := self.state.config.env.cost_limits.keys() - costs_of(episodes).keys():
            if len(episodes) >= min(self._budget.episodes_in(_SEARCH_STEPS), _ENOUGH_EPISODES):
                raise UsageError(
                    f"cfg.env.cost_limit limits info[{min(missing)!r}], which the env has not reported in "
                    f"{len(episodes)} episodes. Have step() give it, as 0 where there is no cost, or name the env's "
                    "own key, as in {'env.cost_limit': {'wear': 25}}."
                )
            episodes += self._play(range(len(episodes), 2 * len(episodes)), None, at_random=True)

    def _try_to_solve(self) -> tuple[list[Episode], float | None]:
        fresh, final_mean = super()._try_to_solve()
        return fresh, final_mean if final_mean is not None and self._merit(fresh, _SURE)[0] else None

    def lead(self, result: Evaluation, best_value: float, *, last: bool) -> float:
        if result.solved or best_value == -math.inf or not self._best_fits():
            self._best_merit = False, -math.inf, -math.inf
        elif self._best_merit is None or self._scored_with != (self._edits.count, self._limit):
            best = self._play(range(min(self._trial_size, _ENOUGH_EPISODES)), "limit", self._read_best())
            self._best_merit = self._merit(best, 0)  # it has had its trial
        self._scored_with = self._edits.count, self._limit
        merit = self._trial(self._episodes, self._best_merit, last=last and not result.solved)
        if (lagrangian := self.state.policy.lagrangian) and self._budget.env_steps:
            # Training aims as far below a limit as it takes to pass a trial.
            lagrangian.correct(costs_of(self._episodes), _SURE / math.sqrt(self._trial_size))
        lead = (merit > self._best_merit) - (merit < self._best_merit)
        self._best_merit = max(merit, self._best_merit)
        return lead

    def _trial(self, episodes: list[Episode], to_beat: Merit, *, last: bool) -> Merit:
        """Play on while the policy would win in the end, were it a standard error better than it seems.

        A close case needs many episodes. Until those are saved up, only a policy that is winning plays on.
        """
        size = self._trial_size
        spare = size if last else self._budget.for_limit(_ALL_TRIALS)
        while len(episodes) < (most := max(min(size, spare), ROUND)) and not self._is_late:
            is_patient = 2 * spare >= size or len(episodes) < ROUND
            errors = _SURE * math.sqrt(len(episodes) / most) - 1 if is_patient else _SURE
            is_clear = len(episodes) >= _ENOUGH_EPISODES and self._merit(episodes, 2 * CLEAR) > to_beat
            if is_clear or self._merit(episodes, errors) <= to_beat:
                break
            self._play_up_to(episodes, min(2 * len(episodes), most))
        return self._merit(episodes, _SURE)

    def _merit(self, episodes: list[Episode], errors: float) -> Merit:
        """That of a policy which is so many standard errors worse than its episodes show."""
        cfg, returns = self.state.config.env, returns_of(episodes)
        is_within = not cost_excess(episodes, cfg, errors, self._budget.training.infos)
        return is_within, -cost_excess(episodes, cfg, errors), float(returns.mean() - errors * standard_error(returns))

    def score_best(self) -> Evaluation | None:
        if not self._best_fits():
            return None
        numbers = range(FIRST_SCORING_EPISODE, FIRST_SCORING_EPISODE + min(self._trial_size, _ENOUGH_EPISODES))
        episodes = self._play(numbers, "limit", self._read_best())
        cfg = self.state.config.env
        result = replace(Evaluation.of(episodes), cost_excess=cost_excess(episodes, cfg, -1))
        costs = ", ".join(f"{key} {result.info.get(key, 0):.4g} (limit {x:g})" for key, x in cfg.cost_limits.items())
        verdict = "No policy was found that keeps to the limit. " if result.cost_excess else ""
        (log.warning if verdict else log.info)(f"{verdict}The best policy has {costs}.")
        return result

    @property
    def _trial_size(self) -> int:
        return max(min(self._budget.episodes_in(_ONE_TRIAL * self._budget.env_steps), _MOST_EPISODES), ROUND)

    def _play_up_to(self, episodes: list[Episode], count: int) -> None:
        if count > len(episodes):
            episodes += self._play(range(len(episodes), count), "limit")
