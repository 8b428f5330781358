"""Evaluation during training: the learning curve, the choice of the best policy, and whether a task is solved."""

import math
import statistics
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ding_like.collect.episode_infos import mean_infos
from ding_like.collect.episodes import Episode, returns_of
from ding_like.collect.eval_player import Content, EvalPlayer
from ding_like.collect.eval_schedule import EvalBudget, EvalSchedule, Purpose
from ding_like.collect.eval_statistics import CLEAR, ROUND, Evaluation, evaluate, is_decided, standard_error
from ding_like.envs.control import EnvEdits
from ding_like.policy.state import AgentState
from ding_like.utils.log import log

_NOISE_MEMORY = 10  # evaluations
_MOST_PAIRS = 64
_MOST_PAIRS_AT_END = 512  # where the choice is final
_MOST_SCORING_EPISODES = 100
_FIRST_SCORING_EPISODE = 2**30  # a number that no comparison or confirmation reaches

Ranking = Callable[[Sequence[Episode]], np.ndarray]  # a score for each episode. The best policy has the highest mean.


class Evaluator:
    """Scores the policy at intervals during a run. This base class takes the highest score for the best policy."""

    scores_untrained = True  # whether a run's curve starts with an evaluation

    def __init__(self, state: AgentState) -> None:
        self.state = state
        self.schedule = EvalSchedule(state)

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:
        """``learned`` says whether this ``train`` call has changed the policy, and ``last`` whether it ends here."""
        raise NotImplementedError

    def beats_best(self, result: Evaluation, best_value: float, *, last: bool) -> bool:  # noqa: ARG002
        """Whether the policy that has just been evaluated is to replace the best so far."""
        return result.solved or result.mean > best_value

    def score_best(self, best_value: float, *, solved: bool) -> float:  # noqa: ARG002
        """The value to report for the best policy, when the call ends."""
        return best_value

    def restore_policy(self) -> None:
        """Undo what an evaluation that was broken off has left in the policy."""


class EpisodeEvaluator(Evaluator):
    """Evaluates by running episodes, and compares a challenger with the best policy so far on the same seeds.

    ``task_player`` gives a player of the registered task, whenever "solved" must also hold there.
    """

    def __init__(
        self,
        player: EvalPlayer,
        budget: EvalBudget,
        read_best: Callable[[], Content],
        edits: EnvEdits,
        task_player: Callable[[], EvalPlayer | None],
        ranking: Ranking = returns_of,
    ) -> None:
        super().__init__(player.state)
        self.schedule = self._budget = budget
        self._player = player
        self._read_best = read_best
        self._edits = edits
        self._task_player = task_player
        self._ranking = ranking
        self._scores = np.zeros(0)  # of the latest evaluation, by episode number
        self._variances: deque[float] = deque(maxlen=_NOISE_MEMORY)  # of the latest evaluations' scores
        # The best policy's scores in the envs as they are now. Those of an earlier call may be of another env.
        self._best_scores = np.zeros(0)
        self._edits_seen = edits.count

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:
        result, played = self._evaluate_with(self._player, learned)
        usual = self.state.config.env.n_evaluator_episode
        self._budget.charge(
            "end" if last else "curve" if self._budget.env_steps or learned else "first", played[:usual]
        )
        if result.solved and (task := self._task_player()):
            in_task, _ = self._evaluate_with(task, learned)
            if not (in_task.solved or self._budget.has_confirmed_in_vain):
                log.warning(
                    "The policy reaches the default stop value in this env, but not in the registered task, to which "
                    "that value belongs. So training goes on. A cfg.env.stop_value of your own would hold."
                )
            if not in_task.solved:
                result = replace(result, solved=False)
                self._budget.charge("vain", played[usual:])
        self._scores = self._ranking(played)
        if len(played) > 1:
            self._variances.append(float(self._scores.var(ddof=1)))
        return replace(result, info=mean_infos(episode.info for episode in played[-result.episodes :]))

    def _evaluate_with(self, player: EvalPlayer, may_stop: bool) -> tuple[Evaluation, list[Episode]]:
        cfg = self.state.config.env
        played: list[Episode] = []

        def play(numbers: range) -> np.ndarray:
            played.extend(player.play(numbers))
            return returns_of(played[numbers.start :])

        def confirming_steps() -> int:
            return sum(episode.length for episode in played[cfg.n_evaluator_episode :])

        return evaluate(play, cfg, may_stop, confirming_steps), played

    def beats_best(self, result: Evaluation, best_value: float, *, last: bool) -> bool:
        if self._edits_seen != self._edits.count:
            self._edits_seen = self._edits.count
            self._best_scores = np.zeros(0)
        wins = result.solved or best_value == -math.inf or not self._best_fits() or self._wins_comparison(last=last)
        if wins:
            self._best_scores = self._scores
        return wins

    def _best_fits(self) -> bool:
        """Whether the model still has the layers of the best policy, which can otherwise no longer be run."""
        fits = _shapes(self.state.policy.model.state_dict()) == _shapes(self._read_best()["model"])
        if not fits:
            log.warning("The model's layers have changed, so the search for the best policy starts anew.")
        return fits

    def _wins_comparison(self, *, last: bool) -> bool:
        """Play both policies on the same seeds, until their difference is clear or the budget is used up."""
        purpose: Purpose = "end" if last else "comparison"

        def affordable() -> int:  # at the end, half is kept for scoring the winner
            return self._budget.for_end() // 2 if last else self._budget.for_comparison()

        known = self._best_scores
        pairs = len(self._scores)
        if len(known):
            lead = self._scores.mean() - known.mean()
            is_clear = abs(lead) >= CLEAR * math.sqrt(self._noise * (1 / pairs + 1 / len(known)))
            if last:  # the known scores chose the best policy, and flatter it
                is_clear &= lead > 0 or not self._noise
            if is_clear or (not last and affordable() < pairs):
                return bool(lead > 0)
        # Scoring the best policy anew is part of the curve's cost, since nothing can be decided without it.
        best = self._read_best()
        theirs = self._ranking(self._play(range(pairs), purpose if last or len(known) else "curve", best))
        most = min(pairs + affordable() // 2, _MOST_PAIRS_AT_END if last else _MOST_PAIRS)
        while pairs < most and not is_decided(self._scores - theirs, self._noise, _MOST_PAIRS if last else ROUND):
            numbers = range(pairs, min(2 * pairs, most))
            self._scores = np.concatenate([self._scores, self._ranking(self._play(numbers, purpose))])
            theirs = np.concatenate([theirs, self._ranking(self._play(numbers, purpose, best))])
            pairs = numbers.stop
        self._best_scores = np.concatenate([known, theirs])
        differences = self._scores - theirs
        if last and pairs >= ROUND:  # the last policy has trained longest, so it wins a close comparison
            return bool(differences.mean() >= -standard_error(differences))
        return bool(differences.mean() > 0)

    def score_best(self, best_value: float, *, solved: bool) -> float:
        """On fresh episodes, since those that chose a policy flatter it."""
        if not self._best_fits():
            return best_value
        most = ROUND if solved else min(self._budget.for_end(), _MOST_SCORING_EPISODES)
        episodes = max(most if self._noise else 0, self.state.config.env.n_evaluator_episode)
        numbers = range(_FIRST_SCORING_EPISODE, _FIRST_SCORING_EPISODE + episodes)
        returns = returns_of(self._play(numbers, "end", self._read_best()))
        if episodes < ROUND and returns.std():
            log.info(f"The best policy's score is rough, as it is of {episodes} episodes. batch_evaluate plays more.")
        return float(returns.mean())

    @property
    def _noise(self) -> float:
        """The variance of one policy's scores. A few equal ones prove little, so earlier evaluations count too."""
        noise = statistics.fmean(self._variances) if self._variances else math.inf
        return math.inf if self._player.ignores_seeds and not noise else noise

    def _play(self, numbers: range, purpose: Purpose, checkpoint: Content | None = None) -> list[Episode]:
        episodes = self._player.play(numbers, checkpoint)
        self._budget.charge(purpose, episodes)
        return episodes

    def restore_policy(self) -> None:
        self._player.restore()


def _shapes(weights: dict[str, Any]) -> dict[str, Any]:
    return {name: getattr(value, "shape", None) for name, value in weights.items()}
