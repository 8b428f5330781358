"""What DDPG, TD3 and SAC share: an actor, one or two critics, and slowly following targets."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, TypeVar

import torch
from torch import Generator, Tensor, nn

from ding_like.config.continuous import QACPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam, TargetNetwork, unused_by
from ding_like.learn.trainable import Metrics
from ding_like.model import ContinuousQAC
from ding_like.model.layers import Obs, blank, rows_in
from ding_like.policy.base.off_policy import OffPolicyBase
from ding_like.policy.base.policy import weighted_mean
from ding_like.policy.common.distributions import Expected
from ding_like.utils.errors import UsageError

QACConfigT = TypeVar("QACConfigT", bound=QACPolicyConfig)


def q_values(model: Any, obs: Obs, action: Tensor) -> Sequence[Tensor]:
    """Each critic's estimate [B]."""
    q = model({"obs": obs, "action": action}, mode="compute_critic")["q_value"]
    return q if isinstance(q, list | tuple) else [q]


def min_q(model: Any, obs: Obs, action: Tensor) -> Tensor:
    return reduce(torch.minimum, q_values(model, obs, action))


class QACPolicy(OffPolicyBase[QACConfigT]):
    model_class: ClassVar[type[nn.Module]] = ContinuousQAC

    def make_optimizers(self, actor_lr: float, critic_lr: float) -> None:
        if not (hasattr(self.model, "actor") and hasattr(self.model, "critic")):
            raise UsageError("The model needs the modules `actor` and `critic`, which say what each loss trains.")
        actor, critic = (dict.fromkeys(part.parameters()) for part in (self.model.actor, self.model.critic))
        others = dict.fromkeys(p for p in self.model.parameters() if p not in actor and p not in critic)
        with torch.enable_grad():
            obs = blank(self.obs_shape, 2, self.device)
            actor |= dict.fromkeys(unused_by(self.q_taken(obs, self.greedy(obs).detach()), others))
        critic |= dict.fromkeys(p for p in others if p not in actor)
        # A shared encoder learns from the critics alone.
        self.actor_optimizer = Adam((p for p in actor if p not in critic), actor_lr)
        self.critic_optimizer = Adam(critic, critic_lr)
        self.parts.update(optimizer_actor=self.actor_optimizer, optimizer_critic=self.critic_optimizer)
        self.critic_follower = TargetNetwork(self.critic_optimizer, self.model, self.make_target())
        self._target_period = getattr(self.cfg.learn, "target_update_freq", 1)

    def sample_outputs(self, obs: Obs) -> Expected:
        action = torch.zeros(rows_in(obs), self.action_size, device=self.device)
        return {
            "action": (self.greedy(obs), (self.action_size,)),
            "q_value": (q_values(self.model, obs, action)[0], ()),
        }

    def q_taken(self, obs: Obs, action: Tensor) -> Sequence[Tensor]:
        return q_values(self.model, obs, action)

    def start_exploring(self, n_env: int) -> None:
        self._noise = torch.zeros(n_env, self.action_size, device=self.device)

    def noise(self, rows: int, generator: Generator) -> Tensor:
        """Standard normal. In training, where each row stays one env, it can drift (Ornstein-Uhlenbeck)."""
        fresh = torch.randn(rows, self.action_size, generator=generator, device=self.device)
        if generator is self.generator and (kept := self.cfg.collect.noise_correlation):
            return self._noise.mul_(kept).add_(fresh, alpha=math.sqrt(1 - kept**2))
        return fresh

    @property
    def phase(self) -> bool:
        """Whether the next update also trains the actor."""
        return (self.counters.train_iter + 1) % self.cfg.learn.actor_update_freq == 0

    def penalised(self, loss: Tensor, _batch: Batch, _q: Tensor, /) -> Tensor:
        """What the critics descend, given their squared error and their values [critics, B]."""
        return loss

    def update_critics(self, batch: Batch, target: Tensor) -> Metrics:
        q = torch.stack(tuple(self.q_taken(batch.obs, batch.action)))
        td_error = q - target
        loss = weighted_mean((td_error * td_error).sum(0), batch)
        self.critic_optimizer.minimize(self.penalised(loss, batch, q))
        if self._target_period == 1:
            self.critic_follower.follow(self.cfg.learn.target_theta)
        metrics = {"critic_loss": loss, "q_value": q.detach().mean()}
        return {**metrics, "td_error": td_error.detach().abs().mean(0)} if self.cfg.priority else metrics

    def after_update(self) -> None:
        if self._target_period > 1 and self.counters.train_iter % self._target_period == 0:
            self.critic_follower.follow(self.cfg.learn.target_theta)
