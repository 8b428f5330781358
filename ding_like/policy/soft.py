"""What SAC has for either kind of action: a temperature that steers the actor's entropy to a target."""

import math

import torch
from torch import Tensor, nn

from ding_like.config.continuous import SACPolicyConfig
from ding_like.learn.optimizer import Adam
from ding_like.policy.base.actor_critic import QACPolicy


class Temperature(nn.Module):
    """Alpha, learned as it is or as its logarithm."""

    def __init__(self, alpha: float, log_space: bool) -> None:
        super().__init__()
        self.log_space = log_space
        self.parameter = nn.Parameter(torch.tensor(math.log(alpha) if log_space else alpha))

    def forward(self) -> Tensor:
        return self.parameter.detach().exp() if self.log_space else self.parameter.detach().clone()


class SoftPolicy(QACPolicy[SACPolicyConfig]):
    schema = SACPolicyConfig
    metrics = ("critic_loss", "actor_loss", "q_value", "entropy", "alpha")

    def start_small(self, *layers: nn.Module) -> None:
        for parameter in nn.ModuleList(layers).parameters():
            nn.init.uniform_(parameter, -self.cfg.learn.init_w, self.cfg.learn.init_w)

    def setup(self) -> None:
        learn = self.cfg.learn
        self.make_optimizers(learn.learning_rate_policy, learn.learning_rate_q)
        self.temperature = Temperature(learn.alpha, learn.log_space).to(self.device)
        if learn.auto_alpha:
            self.alpha_optimizer = Adam(self.temperature.parameters(), learn.learning_rate_alpha)
            self.parts.update(temperature=self.temperature, optimizer_alpha=self.alpha_optimizer)

    def update_temperature(self, entropy: Tensor, target: Tensor | float) -> None:
        if self.cfg.learn.auto_alpha:
            # The gradient of the loss, parameter * (entropy - target), needs no backward pass.
            self.alpha_optimizer.step((entropy - target).view(1))
            if not self.temperature.log_space:
                self.alpha_optimizer.values.clamp_(min=0)
