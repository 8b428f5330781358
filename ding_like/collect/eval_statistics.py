"""What noisy returns show: whether a stop value is reached, and which of two policies is the better."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ding_like.config.common import EnvConfig

ROUND = 16  # episodes between looks at whether a confirmation is still worth finishing
CLEAR = 2.5  # standard errors


@dataclass(frozen=True)
class Evaluation:
    """The result of one evaluation: the mean and standard deviation of its episodes' returns."""

    mean: float
    std: float
    episodes: int
    solved: bool  # whether fresh episodes have confirmed ``cfg.env.stop_value``
    info: dict[str, float] = field(default_factory=dict)  # the success rate, and the means of ``cfg.env.info_keys``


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
        fresh = np.concatenate([fresh, play(range(start, start + (missing if 0 < missing < ROUND else ROUND)))])
        promising = fresh.mean() >= cfg.stop_value
    solved = bool(promising and fresh.mean() - cfg.confirm_margin * standard_error(fresh) >= cfg.stop_value)
    scores = fresh if solved else np.concatenate([first, fresh])
    return Evaluation(float(scores.mean()), float(scores.std()), len(scores), solved)


def is_decided(differences: np.ndarray, noise: float, alike_after: int) -> bool:
    """Whether paired returns show which policy is better, or, if ``alike_after`` are equal, that the two act alike.

    ``noise`` is the variance of a single return. It counts as one more pair, since a few may agree by chance.
    """
    pairs = len(differences)
    if not differences.any():
        return pairs >= alike_after or not noise
    variance = (np.square(differences - differences.mean()).sum() + 2 * noise) / pairs
    return bool(abs(differences.mean()) >= CLEAR * math.sqrt(variance / pairs))


def standard_error(returns: np.ndarray) -> float:
    return returns.std(ddof=1) / math.sqrt(len(returns))
