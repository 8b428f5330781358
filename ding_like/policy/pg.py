"""REINFORCE (Williams, 1992) on whole episodes, with an optional learned baseline."""

from typing import Any

import torch
from torch import Tensor, nn

from ding_like.config.policy_gradient import PGPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.model import PG
from ding_like.model.encoders import make_encoder
from ding_like.model.layers import Obs, Style, has_images, rows_in
from ding_like.policy.base.policy_gradient import PolicyGradientBase
from ding_like.policy.common.distributions import Expected


class PGPolicy(PolicyGradientBase[PGPolicyConfig]):
    schema = PGPolicyConfig
    model_class = PG
    counts_cycles = True
    gae_lambda = 1.0  # makes the advantage the return-to-go, less the baseline
    value_weight = 0.5

    def setup(self) -> None:
        self.baseline = nn.Sequential()
        if self.cfg.learn.baseline:
            sizes = (32, 64, 64) if has_images(self.obs_shape) else (64, 64)
            self.baseline.extend([make_encoder(self.obs_shape, sizes, Style()), nn.Linear(sizes[-1], 1)])
        self.parts["baseline"] = self.baseline.to(self.device)
        self.make_optimizer(self.baseline, "baseline", clip_norm=self.cfg.learn.grad_norm)

    def logit(self, obs: Obs) -> Any:
        return self.model(obs)["logit"]

    def value(self, obs: Obs) -> Tensor:
        if not self.cfg.learn.baseline:
            return torch.zeros(rows_in(obs), device=self.device)
        return self.baseline(obs).squeeze(-1)

    def sample_outputs(self, obs: Obs) -> Expected:
        return self.actor_outputs(obs)

    def update(self, batch: Batch) -> Metrics:
        log_p, entropy = self.log_p_and_entropy(self.logit(batch.obs), batch)
        policy_loss = -(log_p * self.advantage(batch)).mean()
        error = self.value(batch.obs) - batch.target
        value_loss = error.square().mean() if self.cfg.learn.baseline else error.new_zeros(())
        return self.descend(policy_loss, value_loss, entropy.mean())
