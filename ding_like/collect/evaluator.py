"""Evaluation during training, and the test of whether a task is solved."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ding_like.collect.acting import CompiledAct
from ding_like.collect.episodes import EpisodeRunnerBase
from ding_like.config.common import EnvConfig
from ding_like.learn.compilation import Compilation
from ding_like.policy.state import AgentState
from ding_like.utils.seeding import Stream, derive_seed, seeded_scope

_CONFIRM_ROUND = 16  # episodes between looks at whether a confirmation is still worth finishing


@dataclass(frozen=True)
class Evaluation:
    """The result of one evaluation: the mean and standard deviation of its episodes' returns."""

    mean: float
    std: float
    episodes: int
    solved: bool  # whether fresh episodes have confirmed ``cfg.env.stop_value``


class Evaluator:
    """Scores the policy at intervals during a run."""

    scores_untrained = True  # whether a run's curve starts with an evaluation

    def __init__(self, state: AgentState) -> None:
        self.state = state

    def clock(self) -> tuple[int, int]:
        """How far training is, and the period of evaluations, in the same unit."""
        cfg = self.state.config.policy.eval.evaluator
        if cfg.eval_env_steps:
            return self.state.policy.counters.env_step, cfg.eval_env_steps
        return self.state.policy.iteration, cfg.eval_freq

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:
        """``learned`` says whether this ``train`` call has changed the policy, and ``last`` whether it ends here."""
        raise NotImplementedError


class EpisodeEvaluator(Evaluator):
    """Evaluates by running episodes.

    If its envs are also those that collect, ``release_envs`` is called first, with the episode cap.
    """

    def __init__(
        self, state: AgentState, runner: EpisodeRunnerBase, release_envs: Callable[[int], None] | None = None
    ) -> None:
        super().__init__(state)
        self._runner = runner
        self._release_envs = release_envs
        self._greedy = CompiledAct(state.policy, Compilation(state.policy), runner.size)

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:
        state = self.state
        if self._release_envs and not last:
            self._release_envs(self._runner.cap)

        def seed(*position: int) -> int:
            return derive_seed(state.config.seed, Stream.EVALUATE, state.policy.counters.step, *position)

        act = self._greedy if state.evaluates_greedily else state.acting(False, seed())
        with seeded_scope(state.policy, seed()):  # a model that draws noise of its own must not use up training's
            return evaluate(lambda numbers: self._runner.scores(act, map(seed, numbers)), state.config.env, learned)


def evaluate(play: Callable[[range], np.ndarray], cfg: EnvConfig, may_stop: bool) -> Evaluation:
    """``play`` gives the returns of the episodes with the given numbers.

    A mean that reaches ``stop_value`` may be luck, so it only prompts fresh episodes. The task is solved if their
    mean, less two standard errors, reaches the value too. Giving up on them early can only delay a stop.
    """
    assert cfg.stop_value is not None
    first = play(range(cfg.n_evaluator_episode))
    fresh = first[:0]
    promising = may_stop and first.mean() >= cfg.stop_value
    while promising and len(fresh) < cfg.n_confirm_episode:
        start = len(first) + len(fresh)
        more = play(range(start, start + min(_CONFIRM_ROUND, cfg.n_confirm_episode - len(fresh))))
        fresh = np.concatenate([fresh, more])
        promising = fresh.mean() >= cfg.stop_value
    solved = bool(promising and fresh.mean() - 2 * fresh.std(ddof=1) / math.sqrt(len(fresh)) >= cfg.stop_value)
    scores = fresh if solved else np.concatenate([first, fresh])
    return Evaluation(float(scores.mean()), float(scores.std()), len(scores), solved)
