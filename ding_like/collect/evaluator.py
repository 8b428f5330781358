"""Evaluation during training: the learning curve, the choice of the best policy, and whether a task is solved."""

import copy
import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ding_like.collect.acting import CompiledAct
from ding_like.collect.episode_infos import mean_infos
from ding_like.collect.episodes import Episode, EpisodeRunnerBase, returns_of
from ding_like.collect.eval_budget import EvalBudget, Purpose
from ding_like.config.common import EnvConfig
from ding_like.envs.control import EnvEdits
from ding_like.learn.compilation import Compilation
from ding_like.policy.state import AgentState
from ding_like.utils.log import log
from ding_like.utils.seeding import Stream, derive_seed, seeded_scope

_CONFIRM_ROUND = 16  # episodes between looks at whether a confirmation is still worth finishing
_CLEAR = 2.5  # standard errors
_NOISE_MEMORY = 10  # evaluations
_MOST_PAIRS = 64
_MOST_PAIRS_AT_END = 512  # where the choice is final
_MOST_SCORING_EPISODES = 100
_FIRST_SCORING_EPISODE = 2**30  # a number that no comparison or confirmation reaches
_TELLING_EPISODES = 3  # of training
_LEAST_GROWTH = 1.1  # of the evaluator's clock, between evaluations beyond the budget
_SECONDS_BETWEEN_POINTS = 15  # of a slow env's curve

ReadBest = Callable[[], Mapping[str, Any]]  # gives the content of the best checkpoint


@dataclass(frozen=True)
class Evaluation:
    """The result of one evaluation: the mean and standard deviation of its episodes' returns."""

    mean: float
    std: float
    episodes: int
    solved: bool  # whether fresh episodes have confirmed ``cfg.env.stop_value``
    info: dict[str, float] = field(default_factory=dict)  # the success rate, and the means of ``cfg.env.info_keys``


class Evaluator:
    """Scores the policy at intervals during a run. This base class takes the highest score for the best policy."""

    scores_untrained = True  # whether a run's curve starts with an evaluation

    def __init__(self, state: AgentState) -> None:
        self.state = state

    def start(self, spent: dict[str, int], first_step: int, planned_steps: int, read_best: ReadBest) -> None:
        """A ``train`` call begins or resumes. ``spent`` is saved with its progress."""

    def clock(self) -> tuple[int, int]:
        """How far training is, and the period of evaluations, in the same unit."""
        cfg = self.state.config.policy.eval.evaluator
        if cfg.eval_env_steps:
            return self.state.policy.counters.env_step, cfg.eval_env_steps
        return self.state.policy.iteration, cfg.eval_freq

    def is_due(self, last_evaluated: int) -> bool:
        """``last_evaluated`` is by ``clock``."""
        now, period = self.clock()
        return now // period != last_evaluated // period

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

    If its envs are also those that collect, ``release_envs`` is called first, with the episode cap.
    """

    def __init__(
        self,
        state: AgentState,
        runner: EpisodeRunnerBase,
        edits: EnvEdits,
        release_envs: Callable[[int], None] | None = None,
        training_returns: Sequence[float] = (),
    ) -> None:
        super().__init__(state)
        self._runner = runner
        self._edits = edits
        self._release_envs = release_envs
        self._training_returns = training_returns  # which the loop keeps up to date
        self._compilation = Compilation(state.policy)
        self._greedy = CompiledAct(state.policy, self._compilation, runner.size)
        self._episodes = state.config.env.n_evaluator_episode  # of the next evaluation
        self._returns = np.zeros(0)  # of the latest evaluation, by episode number
        self._variances: deque[float] = deque(maxlen=_NOISE_MEMORY)  # of the latest evaluations' returns
        # The best policy's returns in the envs as they are now. Those of an earlier call may be of another env.
        self._best_returns = np.zeros(0)
        self._edits_seen = edits.count
        self._fitting_shapes: dict[str, Any] | None = None  # of a model that the best policy is known to fit
        self._own_state: dict[str, Any] | None = None  # while the policy holds the best one's weights

    def start(self, spent: dict[str, int], first_step: int, planned_steps: int, read_best: ReadBest) -> None:
        has_stop_value = self.state.config.env.stop_value != math.inf
        period = self.state.config.policy.eval.evaluator.eval_env_steps
        self._budget = EvalBudget(spent, planned_steps, has_stop_value=has_stop_value, period=period)
        self._first_step = first_step
        self._read_best = read_best
        self._evaluated_at = time.monotonic()

    @property
    def _env_steps(self) -> int:
        """Of this call. An offline agent has none."""
        return max(self.state.policy.counters.env_step - self._first_step, 0)

    def is_due(self, last_evaluated: int) -> bool:
        is_due = super().is_due(last_evaluated)
        if not self.state.config.policy.eval.evaluator.adaptive:
            return is_due
        usual = self.state.config.env.n_evaluator_episode
        if is_due and self._budget.for_curve(self._env_steps, usual):
            return True
        if is_due and self.clock()[0] >= _LEAST_GROWTH * last_evaluated and self._training_looks_solved():
            return True
        if self.state.config.policy.eval.evaluator.eval_env_steps:  # which suits a slow env without the clock
            return False
        is_slow = time.monotonic() - self._evaluated_at > _SECONDS_BETWEEN_POINTS
        if is_slow and (affordable := self._budget.for_early_point(self._env_steps)):
            self._episodes = min(affordable, usual)
            return True
        return False

    def _training_looks_solved(self) -> bool:
        """Training's own episodes cost nothing, and show when an evaluation beyond the budget may end the run."""
        latest = list(self._training_returns)[-_TELLING_EPISODES:]
        return bool(latest) and statistics.fmean(latest) >= (self.state.config.env.stop_value or 0)

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:
        cfg = self.state.config.env
        if self._release_envs and not last:
            self._release_envs(self._runner.cap)
        played: list[Episode] = []

        def play(numbers: range) -> np.ndarray:
            episodes = self._play(numbers)
            if not played:  # the later ones confirm a stop
                purpose: Purpose = "end" if last else "curve" if self._env_steps or learned else "first"
                self._budget.charge(purpose, [episode.length for episode in episodes])
            played.extend(episodes)
            return returns_of(episodes)

        def confirming_steps() -> int:
            return sum(episode.length for episode in played[self._episodes :])

        rule = cfg.model_copy(update={"n_evaluator_episode": self._episodes})
        result = evaluate(play, rule, learned, confirming_steps)
        self._episodes = cfg.n_evaluator_episode
        self._returns = returns_of(played)
        self._note_noise(self._returns)
        self._evaluated_at = time.monotonic()
        return replace(result, info=mean_infos(episode.info for episode in played[-result.episodes :]))

    def beats_best(self, result: Evaluation, best_value: float, *, last: bool) -> bool:
        if self._edits_seen != self._edits.count:
            self._edits_seen = self._edits.count
            self._best_returns = np.zeros(0)
        wins = result.solved or best_value == -math.inf or not self._best_fits() or self._wins_comparison(last=last)
        if wins:
            self._fitting_shapes = _shapes(self.state.policy.model.state_dict())
            self._best_returns = self._returns
        return wins

    def _best_fits(self) -> bool:
        """Whether the model still has the layers of the best policy, which can otherwise no longer be run."""
        shapes = _shapes(self.state.policy.model.state_dict())
        if shapes != self._fitting_shapes and shapes != _shapes(self._read_best()["model"]):
            log.warning("The model's layers have changed, so the search for the best policy starts anew.")
            return False
        self._fitting_shapes = shapes
        return True

    def _wins_comparison(self, *, last: bool) -> bool:
        """Play both policies on the same seeds, until their difference is clear or the budget is used up."""
        purpose: Purpose = "end" if last else "comparison"

        def affordable() -> int:
            if last:  # half is kept for scoring the winner
                return self._budget.for_end(self._env_steps) // 2
            return self._budget.for_comparison(self._env_steps)

        known = self._best_returns
        pairs = len(self._returns)
        if len(known):
            lead = self._returns.mean() - known.mean()
            is_clear = abs(lead) >= _CLEAR * math.sqrt(self._noise * (1 / pairs + 1 / len(known)))
            if last:  # the known returns chose the best policy, and flatter it
                is_clear &= lead > 0 or not self._noise
            if is_clear or (not last and affordable() < pairs):
                return bool(lead > 0)
        # Scoring the best policy anew is part of the curve's cost, since nothing can be decided without it.
        theirs = self._play_best(range(pairs), purpose if last or len(known) else "curve")
        most = min(pairs + affordable() // 2, _MOST_PAIRS_AT_END if last else _MOST_PAIRS)
        alike_after = _MOST_PAIRS if last else _CONFIRM_ROUND
        while pairs < most and not is_decided(self._returns - theirs, self._noise, alike_after):
            numbers = range(pairs, min(2 * pairs, most))
            self._returns = np.concatenate([self._returns, self._play_charged(numbers, purpose)])
            theirs = np.concatenate([theirs, self._play_best(numbers, purpose)])
            pairs = numbers.stop
        self._best_returns = np.concatenate([known, theirs])
        differences = self._returns - theirs
        if last and pairs >= _CONFIRM_ROUND:  # the last policy has trained longest, so it wins a close comparison
            return bool(differences.mean() >= -_standard_error(differences))
        return bool(differences.mean() > 0)

    def score_best(self, best_value: float, *, solved: bool) -> float:
        """On fresh episodes, since those that chose a policy flatter it."""
        if not self._best_fits():
            return best_value
        most = _CONFIRM_ROUND if solved else min(self._budget.for_end(self._env_steps), _MOST_SCORING_EPISODES)
        episodes = max(most if self._noise else 0, self.state.config.env.n_evaluator_episode)
        returns = self._play_best(range(_FIRST_SCORING_EPISODE, _FIRST_SCORING_EPISODE + episodes), "end")
        if episodes < _CONFIRM_ROUND and returns.std():
            log.info(f"The best policy's score is rough, as it is of {episodes} episodes. batch_evaluate plays more.")
        return float(returns.mean())

    @property
    def _noise(self) -> float:
        """The variance of one policy's returns. A few equal ones prove little, so earlier evaluations count too."""
        return statistics.fmean(self._variances) if self._variances else math.inf

    def _note_noise(self, returns: np.ndarray) -> None:
        if len(returns) > 1:
            self._variances.append(float(returns.var(ddof=1)))

    def _play(self, numbers: range) -> list[Episode]:
        """The episodes of these numbers, whose seeds are new at each step of training."""
        state = self.state

        def seed(*position: int) -> int:
            return derive_seed(state.config.seed, Stream.EVALUATE, state.policy.counters.step, *position)

        self._compilation.recheck()
        noise_seed = seed(numbers.start, 0) if numbers.start else seed()
        act = self._greedy if state.evaluates_greedily else state.acting(False, noise_seed)
        with seeded_scope(state.policy, noise_seed):  # a model that draws noise of its own must not use up training's
            return self._runner.episodes(act, map(seed, numbers))

    def _play_charged(self, numbers: range, purpose: Purpose) -> np.ndarray:
        episodes = self._play(numbers)
        self._budget.charge(purpose, [episode.length for episode in episodes])
        return returns_of(episodes)

    def _play_best(self, numbers: range, purpose: Purpose) -> np.ndarray:
        """The policy takes the best one's weights for a while, so compiled acting and Ray's workers serve both."""
        policy = self.state.policy
        best = self._read_best()
        own = {key: part for key, part in policy.acting_state_dict().items() if key != "counters"}
        self._own_state = copy.deepcopy(own)
        try:
            policy.load_state_dict({key: best[key] for key in own if key in best})
            return self._play_charged(numbers, purpose)
        finally:
            self.restore_policy()

    def restore_policy(self) -> None:
        if self._own_state is not None:
            self.state.policy.load_state_dict(self._own_state)
            self._own_state = None


def _shapes(weights: dict[str, Any]) -> dict[str, Any]:
    return {name: getattr(value, "shape", None) for name, value in weights.items()}


def is_decided(differences: np.ndarray, noise: float, alike_after: int = _CONFIRM_ROUND) -> bool:
    """Whether paired returns show which policy is better, or, if ``alike_after`` are equal, that the two act alike.

    ``noise`` is the variance of a single return. It counts as one more pair, since a few may agree by chance.
    """
    pairs = len(differences)
    if not differences.any():
        return pairs >= alike_after or not noise
    variance = (np.square(differences - differences.mean()).sum() + 2 * noise) / pairs
    return bool(abs(differences.mean()) >= _CLEAR * math.sqrt(variance / pairs))


def _standard_error(returns: np.ndarray) -> float:
    return returns.std(ddof=1) / math.sqrt(len(returns))


def evaluate(
    play: Callable[[range], np.ndarray],
    cfg: EnvConfig,
    may_stop: bool,
    confirming_steps: Callable[[], float] = lambda: math.inf,
) -> Evaluation:
    """``play`` gives the returns of episodes by their numbers. ``confirming_steps`` counts the fresh ones' steps.

    A mean that reaches ``stop_value`` may be luck, so it only prompts fresh episodes. The task is solved if their mean,
    less ``confirm_margin`` standard errors, reaches the value too. Giving up on them early can only delay a stop.
    """
    assert cfg.stop_value is not None
    first = play(range(cfg.n_evaluator_episode))
    fresh = first[:0]
    promising = may_stop and first.mean() >= cfg.stop_value
    while promising and (len(fresh) < cfg.n_confirm_episode or confirming_steps() < cfg.n_confirm_step):
        start = len(first) + len(fresh)
        missing = cfg.n_confirm_episode - len(fresh)
        more = play(range(start, start + (missing if 0 < missing < _CONFIRM_ROUND else _CONFIRM_ROUND)))
        fresh = np.concatenate([fresh, more])
        promising = fresh.mean() >= cfg.stop_value
    solved = bool(promising and fresh.mean() - cfg.confirm_margin * _standard_error(fresh) >= cfg.stop_value)
    scores = fresh if solved else np.concatenate([first, fresh])
    return Evaluation(float(scores.mean()), float(scores.std()), len(scores), solved)
