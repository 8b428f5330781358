"""Evaluation during training: the learning curve, the choice of the best policy, and whether a task is solved."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ding_like.collect.episode_infos import CUT
from ding_like.collect.episodes import Episode, returns_of
from ding_like.collect.eval_player import Content, EvalPlayer
from ding_like.collect.eval_schedule import EvalBudget, EvalSchedule, Purpose
from ding_like.collect.eval_statistics import CLEAR, ROUND, Evaluation, confirm, is_decided, reaches, standard_error
from ding_like.envs.control import EnvEdits
from ding_like.policy.state import AgentState
from ding_like.utils.log import log

_NOISE_MEMORY = 10  # evaluations
_MOST_PAIRS = 64
_MOST_PAIRS_AT_END = 512  # where the choice is final
_MOST_SCORING_EPISODES = 100
FIRST_SCORING_EPISODE = 2**30  # a number that no comparison or confirmation reaches
_FINAL_PART = 4  # a confirmation has this many episodes for each of the final scoring


class Evaluator:
    """Scores the policy at intervals during a run. This base class takes the highest score for the best policy."""

    scores_untrained = True  # whether a run's curve starts with an evaluation

    def __init__(self, state: AgentState) -> None:
        self.state = state
        self.schedule = EvalSchedule(state)

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:
        """``learned`` says whether this ``train`` call has changed the policy, and ``last`` whether it ends here."""
        raise NotImplementedError

    def lead(self, result: Evaluation, best_value: float, *, last: bool) -> float:  # noqa: ARG002
        """By how much the policy that has just been evaluated beats the best so far. At 0 it still replaces that."""
        return result.mean - best_value

    def score_best(self) -> Evaluation | None:
        """A new score for the best policy when the call ends, if the one that chose it may flatter it."""

    def restore_policy(self) -> None:
        """Undo what an evaluation that was broken off has left in the policy."""


class EpisodeEvaluator(Evaluator):
    """Evaluates by running episodes, and compares a challenger with the best policy so far on the same seeds.

    ``task_player`` gives a player of the registered task, whenever "solved" must also hold there.
    ``baseline`` gets the metrics of random play. It lies in the call's progress, so that it outlasts a break.
    Once ``time.monotonic`` reaches ``deadline``, only the episodes are played without which there is no result.
    """

    def __init__(
        self,
        player: EvalPlayer,
        budget: EvalBudget,
        read_best: Callable[[], Content],
        edits: EnvEdits,
        task_player: Callable[[], EvalPlayer | None],
        baseline: dict[str, float],
        deadline: float,
    ) -> None:
        super().__init__(player.state)
        self.schedule = self._budget = budget
        self._player = player
        self._read_best = read_best
        self._edits = edits
        self._task_player = task_player
        self._episodes: list[Episode] = []  # of the latest evaluation, by number
        self._scores = np.zeros(0)  # of those
        self._variances: deque[float] = deque(maxlen=_NOISE_MEMORY)  # of the latest evaluations' scores
        # The best policy's scores in the envs as they are now. Those of an earlier call may be of another env.
        self._best_scores = np.zeros(0)
        self._baseline = baseline
        self._deadline = deadline
        self._limit = budget.episode_limit()  # the same for all episodes that are compared
        self._baseline_limit = self._limit
        self._scored_with = edits.count, self._limit
        self._worst = math.inf  # of the returns that have been seen

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:
        cfg = self.state.config.env
        self._play_baseline()
        purpose: Purpose = "end" if last else "curve" if self._budget.env_steps or learned else "first"
        played = self._play(range(cfg.n_evaluator_episode), purpose)
        self._worst = min([self._worst, *self._budget.training.returns])
        fresh, final_mean = self._try_to_solve() if learned and reaches(played, cfg) else ([], None)
        self._episodes = played + fresh
        self._scores = returns_of(self._episodes)
        if len(self._scores) > 1:
            self._variances.append(float(self._scores.var(ddof=1)))
        return Evaluation.of(played + fresh if final_mean is None else fresh, final_mean)

    def _play_baseline(self) -> None:
        """Random play, once a call. If it was cut, it is played again whenever the limit changes."""
        baseline, budget = self._baseline, self._budget
        if not baseline:
            self._limit = max(budget.probe, budget.episode_limit())
            self._score_random_play()
        self._limit = budget.episode_limit()
        if baseline[f"random_{CUT}"] and self._baseline_limit != self._limit:
            self._score_random_play()

    def _score_random_play(self) -> None:
        episodes = self._play(range(min(self._budget.lockstep, ROUND)), "first", at_random=True)
        more = range(len(episodes), min(self._budget.for_baseline(), ROUND))
        if more and not any(episode.cut for episode in episodes):
            episodes += self._play(more, "first", at_random=True)
        self._baseline |= Evaluation.of(episodes).metrics("random")
        self._baseline_limit = self._limit

    def _try_to_solve(self) -> tuple[list[Episode], float | None]:
        """Fresh episodes and, if all stages bear the stop value out, the mean of the final scoring."""
        cfg = self.state.config.env
        confirmed, fresh = confirm(partial(self._play, purpose=None), cfg, self._worst, self._deadline)
        if not confirmed:
            return fresh, None
        task = self._task_player()  # the evaluation's own player if the edited env is the only one that can be made
        if task and (task is self._player or not confirm(task.play, cfg, self._worst, self._deadline)[0]):
            if not self._budget.has_confirmed_in_vain and not self._is_late:
                log.warning(
                    "The policy reaches the default stop value in this env, but has not in the registered task, to "
                    "which that value belongs. So training goes on. A cfg.env.stop_value of your own would hold."
                )
            self._budget.charge("vain", fresh)
            return fresh, None
        start = cfg.n_evaluator_episode + len(fresh)
        final = self._play(range(start, start + max(ROUND, len(fresh) // _FINAL_PART)), None)
        mean = float(returns_of(final).mean())
        if not reaches(final, cfg):
            log.info(f"The final scoring, with {mean:.4g}, does not bear the stop value out. Training goes on.")
            return fresh + final, None
        return fresh + final, mean

    def lead(self, result: Evaluation, best_value: float, *, last: bool) -> float:
        if self._scored_with != (self._edits.count, self._limit):
            self._scored_with = self._edits.count, self._limit
            self._best_scores = np.zeros(0)
        has_no_rival = result.solved or best_value == -math.inf or not self._best_fits()
        lead = math.inf if has_no_rival else self._compare(last=last)
        if lead >= 0:
            self._best_scores = self._scores
        return lead

    def _best_fits(self) -> bool:
        """Whether the model still has the layers of the best policy, which can otherwise no longer be run."""
        fits = _shapes(self.state.policy.model.state_dict()) == _shapes(self._read_best()["model"])
        if not fits:
            log.warning("The model's layers have changed, so the search for the best policy starts anew.")
        return fits

    def _compare(self, *, last: bool) -> float:
        """Play both policies on the same seeds, until their difference is clear or the budget is used up."""
        purpose: Purpose = "end" if last else "comparison"

        def affordable() -> int:  # at the end, half is kept for scoring the winner
            left = self._budget.for_end()
            kept = max(left // 2, self.state.config.env.n_evaluator_episode)
            return left - kept if last else self._budget.for_comparison()

        if self._is_late:  # a confirmation that was given up is not played again by the rival
            self._scores = self._scores[:ROUND]
        known = self._best_scores
        pairs = len(self._scores)
        if len(known):
            lead = self._scores.mean() - known.mean()
            is_clear = abs(lead) >= CLEAR * math.sqrt(self._noise * (1 / pairs + 1 / len(known)))
            if last:  # the known scores chose the best policy, and flatter it
                is_clear &= lead > 0 or not self._noise
            if is_clear or (not last and affordable() < pairs):
                return float(lead)
        # Scoring the best policy anew is part of the curve's cost, since nothing can be decided without it.
        best = self._read_best()
        theirs = returns_of(self._play(range(pairs), purpose if last or len(known) else "curve", best))
        most = min(pairs + affordable() // 2, _MOST_PAIRS_AT_END if last else _MOST_PAIRS)
        least = _MOST_PAIRS if last else ROUND
        while pairs < most and not (self._is_late or is_decided(self._scores - theirs, self._noise, least)):
            numbers = range(pairs, min(2 * pairs, most))
            self._scores = np.concatenate([self._scores, returns_of(self._play(numbers, purpose))])
            theirs = np.concatenate([theirs, returns_of(self._play(numbers, purpose, best))])
            pairs = numbers.stop
        self._best_scores = np.concatenate([known, theirs])
        differences = self._scores - theirs
        lead = float(differences.mean())
        # The last policy has trained longest, so a close comparison counts as a tie.
        return 0.0 if last and pairs > 1 and -standard_error(differences) <= lead < 0 else lead

    def score_best(self) -> Evaluation | None:
        if not self._best_fits():
            return None
        most = min(self._budget.for_end(), _MOST_SCORING_EPISODES)
        episodes = max(most if self._noise and not self._is_late else 0, self.state.config.env.n_evaluator_episode)
        numbers = range(FIRST_SCORING_EPISODE, FIRST_SCORING_EPISODE + episodes)
        result = Evaluation.of(self._play(numbers, "end", self._read_best()))
        if episodes < ROUND and (result.std or episodes == 1):
            played = f"{episodes} episodes" if episodes > 1 else "one episode"
            log.info(f"The best policy's score is rough, as it is of {played}. batch_evaluate plays more.")
        return result

    @property
    def _is_late(self) -> bool:
        return time.monotonic() >= self._deadline

    @property
    def _noise(self) -> float:
        """The variance of one policy's scores. A few equal ones prove little, so earlier evaluations count too."""
        noise = statistics.fmean(self._variances) if self._variances else math.inf
        return math.inf if self._player.ignores_seeds and not noise else noise

    def _play(
        self, numbers: range, purpose: Purpose | None, checkpoint: Content | None = None, *, at_random: bool = False
    ) -> list[Episode]:
        """Episodes without a ``purpose`` are beyond the budget."""
        episodes = self._player.play(numbers, self._limit, checkpoint, at_random=at_random)
        self._worst = min(self._worst, returns_of(episodes).min())
        if purpose:
            self._budget.charge(purpose, episodes)
        return episodes

    def restore_policy(self) -> None:
        self._player.restore()


def _shapes(weights: dict[str, Any]) -> dict[str, Any]:
    return {name: getattr(value, "shape", None) for name, value in weights.items()}
