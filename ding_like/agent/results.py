"""What the agents' verbs return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ding_like.collect.episode_infos import SUCCESS_RATE, mean_infos
from ding_like.collect.episodes import Episode, returns_of


@dataclass
class TrainingReturn:
    """``env_step`` and ``train_iter`` (gradient steps) count all of the agent's training so far.

    ``solved`` says whether this call ended because fresh episodes confirmed ``cfg.env.stop_value``.
    ``best_eval_value`` is the mean return of ``agent.best`` on episodes that had no part in choosing it.
    """

    wandb_url: str | None
    env_step: int = field(default=0, kw_only=True)
    train_iter: int = field(default=0, kw_only=True)
    best_eval_value: float | None = field(default=None, kw_only=True)
    solved: bool = field(default=False, kw_only=True)


@dataclass
class EvalReturn:
    """The result of evaluating: the mean and the population standard deviation of raw episode returns.

    ``returns`` and ``lengths`` have an entry for each episode. ``success_rate`` is None unless the env gives
    ``info['is_success']``. ``info`` has the means of ``cfg.env.info_keys``, which are also attributes.
    """

    eval_value: np.float32
    eval_value_std: np.float32

    def __post_init__(self) -> None:
        # These are no fields, so that comparing and unpacking go by the two numbers, as in DI-engine.
        self.returns = np.zeros(0)
        self.lengths = np.zeros(0, int)
        self.success_rate: float | None = None
        self.info: dict[str, float] = {}

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Self:
        returns = returns_of(episodes)
        result = cls(np.float32(returns.mean()), np.float32(returns.std()))
        result.returns = returns
        result.lengths = np.array([episode.length for episode in episodes])
        result.info = mean_infos(episode.info for episode in episodes)
        result.success_rate = result.info.pop(SUCCESS_RATE, None)
        return result

    def __getattr__(self, name: str) -> float:
        try:
            return vars(self)["info"][name]
        except KeyError:
            raise AttributeError(f"EvalReturn has no {name!r}. Is that in cfg.env.info_keys?") from None
