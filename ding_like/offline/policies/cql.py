"""Conservative Q-learning (Kumar et al., 2020): the values of actions outside the data are pushed down."""

import math
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor, nn

from ding_like.config.offline import CQLPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam, TargetNetwork, accumulate_gradients
from ding_like.learn.trainable import Metrics
from ding_like.model import DQN
from ding_like.model.layers import Obs
from ding_like.ops.distributions import squashed_gaussian
from ding_like.policy.base.actor_critic import min_q
from ding_like.policy.base.policy import Policy
from ding_like.policy.dqn import DQNPolicy
from ding_like.policy.sac import SACPolicy

_CACHED_ROWS = 512  # of a small critic, whose activations then stay in a core's cache for the backward pass


class OfflineSACPolicy(SACPolicy):
    cfg: Any

    @classmethod
    def suited_to(cls, _cfg: Any) -> type[Policy]:
        return cls

    def noise(self, rows: int, generator: Generator) -> Tensor:
        return torch.randn(rows, self.action_size, generator=generator, device=self.device)

    def bc_loss(self, batch: Batch) -> Tensor:
        return (self.greedy(batch.obs) - batch.action).square().sum(-1)


class CQLPolicy(OfflineSACPolicy):
    """SAC without the entropy in its target."""

    schema: ClassVar[Any] = CQLPolicyConfig

    @classmethod
    def suited_to(cls, cfg: Any) -> type[Policy]:
        return DiscreteCQLPolicy if cfg.action_space == "discrete" else cls

    def setup(self) -> None:
        super().setup()
        self.noise_per_row = (2 + 3 * self.cfg.learn.num_actions, self.action_size)

    def next_value(self, batch: Batch, action: Tensor, _log_p: Tensor, _alpha: Tensor, /) -> Tensor:
        greedy = self.cfg.learn.greedy_backup
        return min_q(self.target_model, batch.next_obs, self.greedy(batch.next_obs) if greedy else action)

    def penalised(self, loss: Tensor, batch: Batch, q: Tensor, /) -> Tensor:
        """The log of the integral of exp Q is sampled with uniform actions and the actor's, here and one step on."""
        with torch.no_grad():
            uniform, *noises = batch.noise[:, 2:].chunk(3, 1)
            draws = [
                (torch.erf(uniform / math.sqrt(2)), torch.full_like(uniform[..., 0], -self.action_size * math.log(2)))
            ]
            for obs, noise in zip((batch.obs, batch.next_obs), noises, strict=True):
                mu, sigma = self.gaussian(obs)
                draws.append(squashed_gaussian(mu[:, None], sigma[:, None], noise))
            actions, log_p = (torch.cat(parts, 1) for parts in zip(*draws, strict=True))
        states, draws_each = log_p.shape

        def soft_maxima(rows: slice) -> Tensor:
            others = self.q_taken(_repeated(batch.obs, rows, draws_each), actions[rows].flatten(0, 1))
            scores = torch.stack(tuple(others)).unflatten(1, (-1, draws_each)) - log_p[rows]
            return (scores[..., 0] - scores.log_softmax(-1)[..., 0]).sum()  # logsumexp, in a form that is compiled

        fitting = 2 ** max(int(math.log2(_CACHED_ROWS / draws_each)), 0)  # which divides the usual batch sizes
        size = states if self.is_large or self.device.type != "cpu" else fitting
        parts = (soft_maxima(slice(first, first + size)) for first in range(0, states, size))
        total = accumulate_gradients(parts, self.critic_optimizer.parameters)
        return loss + self.cfg.learn.min_q_weight * (total - q.sum()) / states


def _repeated(obs: Obs, rows: slice, times: int) -> Any:
    if isinstance(obs, dict):
        return {name: _repeated(part, rows, times) for name, part in obs.items()}
    return obs[rows, None].expand(-1, times, *obs.shape[1:]).flatten(0, 1)


class DiscreteCQLPolicy(DQNPolicy):
    """Double DQN. Its penalty, logsumexp(Q) - Q(s, a), is the cross-entropy of the data's actions under softmax(Q)."""

    schema: ClassVar[Any] = CQLPolicyConfig
    cfg: Any

    def build_model(self) -> nn.Module:
        cfg = self.cfg.model
        shared = {
            key: getattr(cfg, key) for key in ("obs_shape", "action_shape", "activation", "norm_type", "layer_norm")
        }
        head = {"head_hidden_size": cfg.critic_head_hidden_size, "head_layer_num": cfg.critic_head_layer_num}
        sizes = cfg.encoder_hidden_size_list or [cfg.critic_head_hidden_size]
        return DQN(**shared, **head, encoder_hidden_size_list=sizes, dueling=False)

    def setup(self) -> None:
        self.optimizer = self.parts["optimizer"] = Adam(self.model.parameters(), self.cfg.learn.learning_rate_q)
        self.follower = TargetNetwork(self.optimizer, self.model, self.make_target())

    def follow_schedules(self) -> None:
        """It has no epsilon."""

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        return self.choices.sample(self.model(obs)["logit"], mask, generator)

    def bc_loss(self, batch: Batch) -> Tensor:
        return -self.choices.terms(self.model(batch.obs)["logit"], batch.get("mask"), batch.action)[0]

    def regress(self, batch: Batch, next_value: Tensor) -> Metrics:
        learn, table = self.cfg.learn, self.model(batch.obs)["logit"]
        q, penalty = (
            self.choices.value(table, batch.action),
            -self.choices.terms(table, batch.get("mask"), batch.action)[0],
        )
        td_error = q - torch.addcmul(batch.reward, batch.discount, next_value)
        loss = self.descend(td_error.square() + learn.min_q_weight * penalty, batch)
        self.follower.follow(learn.target_theta)
        return {"total_loss": loss, "q_value": q.mean()}

    def after_update(self) -> None:
        """The target follows within each update."""
