"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature."""

import torch
from torch import Generator, Tensor, nn

from ding_like.config.continuous import SACPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.model.heads import GaussianHead, SDEHead
from ding_like.model.layers import Obs, blank, rows_in
from ding_like.ops.distributions import squashed_gaussian
from ding_like.policy.base.actor_critic import min_q
from ding_like.policy.base.policy import Policy
from ding_like.policy.common.exploration import GSDENoise
from ding_like.policy.sac_discrete import DiscreteSACPolicy
from ding_like.policy.soft import SoftPolicy


class SACPolicy(SoftPolicy):
    @classmethod
    def suited_to(cls, cfg: SACPolicyConfig) -> type[Policy]:
        return DiscreteSACPolicy if cfg.action_space == "discrete" else cls

    def build_model(self) -> nn.Module:
        model = super().build_model()
        head = next(module for module in model.modules() if isinstance(module, GaussianHead | SDEHead))
        self.start_small(head.mu, *([head.log_sigma_layer] if isinstance(head, GaussianHead) else []))
        return model

    def setup(self) -> None:
        super().setup()
        self.noise_per_row, target = (2, self.action_size), self.cfg.learn.target_entropy
        self.target_entropy = -self.action_size if target is None else target

    def gaussian(self, obs: Obs) -> tuple[Tensor, Tensor]:
        mu, sigma = self.model(obs, mode="compute_actor")["logit"]
        return mu, sigma

    def greedy(self, obs: Obs, _mask: Tensor | None = None, /) -> Tensor:
        return self.gaussian(obs)[0].tanh()

    def start_exploring(self, n_env: int) -> None:
        super().start_exploring(n_env)
        if self.cfg.model.use_sde:
            output = self.model(blank(self.obs_shape, 2, self.device), mode="compute_actor")
            self.held_noise = GSDENoise(output, n_env, self.cfg.collect.sde_sample_freq, self.generator)

    def explore(self, obs: Obs, generator: Generator, _mask: Tensor | None = None, /) -> Tensor:
        if self.held_noise and generator is self.generator:
            output = self.model(obs, mode="compute_actor")
            return (output["logit"][0] + self.held_noise.offset(output)).tanh_()
        return torch.addcmul(*self.gaussian(obs), self.noise(rows_in(obs), generator)).tanh_()

    def next_value(self, batch: Batch, action: Tensor, log_p: Tensor, alpha: Tensor, /) -> Tensor:
        return min_q(self.target_model, batch.next_obs, action).addcmul(alpha, log_p, value=-1)

    def update(self, batch: Batch) -> Metrics:
        alpha, (next_noise, noise) = self.temperature(), batch.noise[:, :2].unbind(1)
        with torch.no_grad():
            next_value = self.next_value(batch, *squashed_gaussian(*self.gaussian(batch.next_obs), next_noise), alpha)
        metrics = self.update_critics(batch, torch.addcmul(batch.reward, batch.discount, next_value))
        if not self.phase:
            return metrics

        action, log_p = squashed_gaussian(*self.gaussian(batch.obs), noise)
        actor_loss = (alpha * log_p - min_q(self.model, batch.obs, action)).mean()
        self.actor_optimizer.minimize(actor_loss)

        entropy = -log_p.detach().mean()
        self.update_temperature(entropy, self.target_entropy)
        return {**metrics, "actor_loss": actor_loss, "entropy": entropy, "alpha": alpha}
