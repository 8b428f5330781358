"""What DQN, C51 and SQL share: one Q-network, its target, and epsilon-greedy exploration."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Generator, Tensor

from ding_like.config.q_learning import QPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam, TargetNetwork
from ding_like.learn.trainable import Metrics
from ding_like.model.layers import Obs
from ding_like.policy.base.off_policy import OffPolicyBase
from ding_like.policy.base.policy import weighted_mean
from ding_like.policy.common.distributions import Expected

QConfigT = TypeVar("QConfigT", bound=QPolicyConfig)


class QLearningBase(OffPolicyBase[QConfigT]):
    metrics = ("total_loss", "q_value")

    def setup(self) -> None:
        learn = self.cfg.learn
        self.optimizer = Adam(self.model.parameters(), learn.learning_rate, clip_norm=learn.grad_norm)
        self.parts["optimizer"] = self.optimizer
        self.follower = TargetNetwork(self.optimizer, self.model, self.make_target())
        self._options = sum(self.choices.sizes)
        self._share = torch.zeros((), device=self.device)  # of epsilon, for each option
        self.explore_by(self.cfg.other.eps.at)

    def explore_by(self, epsilon: Callable[[int], float]) -> None:
        """``epsilon`` is a function of the env step."""
        self._epsilon, self._epsilon_step = epsilon, -1

    def follow_schedules(self) -> None:
        if self._epsilon_step != self.counters.env_step:
            self._epsilon_step = self.counters.env_step
            self._share.fill_(self._epsilon(self._epsilon_step) / self._options)

    def sample_outputs(self, obs: Obs) -> Expected:
        return self.choices.expected(self.model(obs)["logit"])

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        return self.choices.mode(self.model(obs)["logit"], mask)

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        return self.epsilon_greedy(self.greedy(obs, mask), generator, mask)

    def epsilon_greedy(self, action: Tensor, generator: Generator, mask: Tensor | None) -> Tensor:
        rows, is_lone = len(action), self.choices.is_lone
        place = torch.rand((rows,) if is_lone else (rows, 1), generator=generator, device=self.device).div_(self._share)
        # One draw can serve twice: where it falls below epsilon, its place there picks the action.
        random = place.long() if is_lone and mask is None else self.choices.uniform(rows, mask, generator)
        return torch.where(place < self._options, random, action)

    def next_action(self, batch: Batch) -> Tensor:
        """Double Q-learning: the online network chooses, as it would when acting, and the target network values."""
        self.set_training(False)
        action = self.greedy(batch.next_obs, batch.get("next_mask"))
        self.set_training(True)
        return action

    def regress(self, batch: Batch, next_value: Tensor) -> Metrics:
        """Move Q(s, a) toward ``reward + discount * next_value``."""
        q = self.choices.value(self.model(batch.obs)["logit"], batch.action)
        td_error = q - torch.addcmul(batch.reward, batch.discount, next_value)
        return {"total_loss": self.descend(td_error.square(), batch), "q_value": q.mean(), "td_error": td_error}

    def descend(self, losses: Tensor, batch: Batch) -> Tensor:
        loss = weighted_mean(losses, batch)
        self.optimizer.minimize(loss)
        return loss

    def after_update(self) -> None:
        if self.counters.train_iter % self.cfg.learn.target_update_freq == 0:
            self.follower.follow(self.cfg.learn.target_tau)
