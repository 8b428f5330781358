"""The base class of DQN, C51 and SQL."""

from collections.abc import Callable
from statistics import NormalDist
from typing import ClassVar, TypeVar

import torch
from torch import Generator, Tensor

from ding_like.config.common import ActionKind, PolicyConfig
from ding_like.config.q_learning import QPolicyConfig
from ding_like.learn.optimizer import Adam
from ding_like.learn.target_network import TargetNetwork
from ding_like.model.layers import Obs
from ding_like.policy.base.off_policy import OffPolicyBase
from ding_like.policy.common.distributions import OutputShapes
from ding_like.policy.common.exploration import CorrelatedNoise
from ding_like.policy.common.fine_tuning import FineTunedModel

QConfigT = TypeVar("QConfigT", bound=QPolicyConfig)


class QLearningBase(OffPolicyBase[QConfigT]):
    """Base of Q-learning: one network with ``optimizer`` and ``target_model``, and epsilon-greedy exploration.

    ``model(obs)['logit']`` holds the Q-values.
    """

    schema: ClassVar[type[PolicyConfig]] = QPolicyConfig
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("discrete", "multi-discrete")

    def setup(self) -> None:
        learn = self.cfg.learn
        self.optimizer = Adam(self.model.parameters(), learn.learning_rate, clip_norm=learn.grad_norm)
        self.target_model = TargetNetwork(self.model, self.optimizer)
        self._options = sum(self.categorical.sizes)
        self._epsilon_per_option = torch.zeros((), device=self.device)
        self._epsilon_quantile = torch.zeros((), device=self.device)  # of the standard normal distribution
        self.set_epsilon_schedule(self.cfg.other.eps.at)

    def output_shapes(self, obs: Obs) -> OutputShapes:
        return self.categorical.output_shapes(self.model(obs)["logit"])

    def set_epsilon_schedule(self, schedule: Callable[[int], float]) -> None:
        """``schedule`` gives epsilon at an env step."""
        self._epsilon_schedule = schedule
        self._scheduled_step = -1

    def update_schedules(self) -> None:
        if self._scheduled_step != self.counters.env_step:
            self._scheduled_step = self.counters.env_step
            epsilon = self._epsilon_schedule(self._scheduled_step)
            self._epsilon_per_option.fill_(epsilon / self._options)
            if self.exploration_noise:
                self._epsilon_quantile.fill_(NormalDist().inv_cdf(min(max(epsilon, 1e-15), 1 - 1e-15)))

    def start_exploring(self, n_env: int) -> None:
        """Held noise has a column that says whether to explore, and then a score for each option."""
        hold = self.cfg.collect.noise_hold
        columns = 1 + self._options
        self.exploration_noise = CorrelatedNoise(n_env, columns, 0, self.generator, hold) if hold > 1 else None
        self._scheduled_step = -1

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        if isinstance(self.model, FineTunedModel):
            q = self.model.preferences(obs, lambda logit: self.categorical.mode(logit, mask))
        else:
            q = self.model(obs)["logit"]
        return self.categorical.mode(q, mask)

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        return self.epsilon_greedy(self.greedy(obs, mask), generator, mask)

    def epsilon_greedy(self, action: Tensor, generator: Generator, mask: Tensor | None) -> Tensor:
        """Replace each action by a random one, with probability epsilon."""
        rows = len(action)
        has_one_part = self.categorical.has_one_part
        if (noise := self.held_noise(generator)) is not None:
            explores = (noise[:, 0] if has_one_part else noise[:, :1]) < self._epsilon_quantile
            return torch.where(explores, self.categorical.highest(noise[:, 1:], mask), action)
        uniform = torch.rand((rows,) if has_one_part else (rows, 1), generator=generator, device=self.device)
        # One draw serves twice. Scaled so, it is below the number of options with probability epsilon, and its whole
        # part is then a uniform action.
        scaled = uniform.div_(self._epsilon_per_option)
        random = scaled.long() if has_one_part and mask is None else self.categorical.uniform(rows, mask, generator)
        return torch.where(scaled < self._options, random, action)
