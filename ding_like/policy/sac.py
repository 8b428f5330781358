"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature."""

import math

import torch
from torch import Generator, Tensor, nn

from ding_like.config.continuous import SACPolicyConfig
from ding_like.data.batch import Batch
from ding_like.model.heads import GaussianHead
from ding_like.ops.distributions import squashed_gaussian
from ding_like.policy.base import Metrics
from ding_like.policy.optimizer import Adam
from ding_like.policy.q_actor_critic import QACPolicy, lowest_q


class Temperature(nn.Module):
    """Alpha, learned as it is or as its logarithm."""

    def __init__(self, alpha: float, log_space: bool) -> None:
        super().__init__()
        self.log_space = log_space
        self.parameter = nn.Parameter(torch.tensor(math.log(alpha) if log_space else alpha))

    def forward(self) -> Tensor:
        return self.parameter.detach().exp() if self.log_space else self.parameter.detach().clone()


class SACPolicy(QACPolicy[SACPolicyConfig]):
    schema = SACPolicyConfig
    metrics = ("critic_loss", "actor_loss", "q_value", "entropy", "alpha")

    def build_model(self) -> nn.Module:
        model = super().build_model()
        head = next(module for module in model.modules() if isinstance(module, GaussianHead))
        for parameter in (*head.mu.parameters(), *head.log_sigma_layer.parameters()):
            nn.init.uniform_(parameter, -self.cfg.learn.init_w, self.cfg.learn.init_w)
        return model

    def setup(self) -> None:
        learn = self.cfg.learn
        self.make_optimizers(learn.learning_rate_policy, learn.learning_rate_q)
        self.noise_per_row = (2, self.action_size)
        self.target_entropy = -self.action_size if learn.target_entropy is None else learn.target_entropy
        self.temperature = Temperature(learn.alpha, learn.log_space).to(self.device)
        if learn.auto_alpha:
            self.alpha_optimizer = Adam(self.temperature.parameters(), learn.learning_rate_alpha)
            self.parts.update(temperature=self.temperature, optimizer_alpha=self.alpha_optimizer)

    def gaussian(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        mu, sigma = self.model(obs, mode="compute_actor")["logit"]
        return mu, sigma

    def greedy(self, obs: Tensor) -> Tensor:
        return self.gaussian(obs)[0].tanh()

    def explore(self, obs: Tensor, generator: Generator) -> Tensor:
        return torch.addcmul(*self.gaussian(obs), self.noise(len(obs), generator)).tanh_()

    def update(self, batch: Batch) -> Metrics:
        alpha, (next_noise, noise) = self.temperature(), batch.noise.unbind(1)
        with torch.no_grad():
            next_action, next_log_p = squashed_gaussian(*self.gaussian(batch.next_obs), next_noise)
            soft_value = lowest_q(self.target_model, batch.next_obs, next_action).addcmul(alpha, next_log_p, value=-1)
        metrics = self.update_critics(batch, torch.addcmul(batch.reward, batch.discount, soft_value))
        if not self.phase:
            return metrics

        action, log_p = squashed_gaussian(*self.gaussian(batch.obs), noise)
        actor_loss = (alpha * log_p - lowest_q(self.model, batch.obs, action)).mean()
        self.actor_optimizer.minimize(actor_loss)

        entropy = -log_p.detach().mean()
        if self.cfg.learn.auto_alpha:
            # The gradient of the loss, parameter * (entropy - target), needs no backward pass.
            self.alpha_optimizer.step((entropy - self.target_entropy).view(1))
            if not self.temperature.log_space:
                self.alpha_optimizer.values.clamp_(min=0)
        return {**metrics, "actor_loss": actor_loss, "entropy": entropy, "alpha": alpha}
