"""Evaluation during training, and the test of whether a task is solved."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ding_like.config.common import EnvConfig

_CONFIRM_ROUND = 16  # episodes between looks at whether a confirmation is still worth finishing


@dataclass(frozen=True)
class Evaluation:
    mean: float
    std: float
    episodes: int
    solved: bool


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
